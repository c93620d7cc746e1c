#pragma once

// Loading, preparing and streaming alone, without the tape. It needs neither OpenBLAS nor OpenMP: link to vrnn::stream.
#include "vrnn/cell/gru.hpp"
#include "vrnn/cell/lstm.hpp"
#include "vrnn/cell/rnn.hpp"
#include "vrnn/infer/batched_stream.hpp"
#include "vrnn/infer/prepare.hpp"
#include "vrnn/infer/stateless_streams.hpp"
#include "vrnn/infer/stream_chain.hpp"
#include "vrnn/io/layouts.hpp"
#include "vrnn/io/load.hpp"
