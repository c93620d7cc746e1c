#pragma once

// xtensor-blas declares its own copy of CBLAS, which conflicts with <cblas.h>. Whichever comes first serves both.
#ifndef CXXBLAS_DRIVERS_CBLAS_H
#include <cblas.h>
#define CXXBLAS_DRIVERS_CBLAS_H
#elifndef CBLAS_H
#define CBLAS_H
#endif
#ifndef CBLAS_INT
#define CBLAS_INT int
#endif
#ifndef HAVE_CBLAS
#define HAVE_CBLAS 1  // without it, xtensor-blas silently uses a generic loop
#endif

// Only the routines that are called, from the layer under xt::blas and xt::lapack: all of it would double compile time.
// clang-format off
#include <cassert>
#include <complex>
#include <xtensor-blas/xblas_config.hpp>
#include <xflens/cxxblas/typedefs.h>
#include <xflens/cxxblas/drivers/drivers.h>
#include <xflens/cxxblas/drivers/drivers.tcc>
#include <xflens/cxxblas/level3/gemm.h>
#include <xflens/cxxblas/level3/gemm.tcc>
#include <xflens/cxxlapack/netlib/netlib.h>
// clang-format on
