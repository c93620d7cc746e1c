#pragma once

// The GEMM interface: gemm, gemm_forward, gemm_weight_gradient and gemm_input_gradient for a whole window, and StepGemm
// for the time loop. Each asks select_gemm_kernel what to run.
#include "vrnn/kernel/gemm_forward.hpp"
#include "vrnn/kernel/gemm_input_gradient.hpp"
#include "vrnn/kernel/gemm_weight_gradient.hpp"
#include "vrnn/kernel/step_gemm.hpp"
