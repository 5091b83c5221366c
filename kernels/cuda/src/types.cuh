// Each type of weight's layout.
#pragma once

#include "codebooks.cuh"
#include "superblocks.cuh"

using F32 = Floats<4>;
using F16 = Floats<2>;
using BF16 = Floats<2, true>;
using Q8_0 = Blocks<Pairs<Packed<8>>>;
using Q5_0 = Blocks<Pairs<Packed<5>>>;
using Q4_0 = Blocks<Pairs<Packed<4>>>;
using IQ4_NL = Blocks<Pairs<Nonlinear>>;
using MXFP4 = Blocks<Microscaled>;
using Q5_1 = Q4Q5_1<5>;
using Q4_1 = Q4Q5_1<4>;
using Q6_K = Q3Q6_K<6>;
using Q3_K = Q3Q6_K<3>;
using Q5_K = Q4Q5_K<5>;
using Q4_K = Q4Q5_K<4>;
using IQ3_S = IQ<IQ3<9>>;
using IQ3_XXS = IQ<IQ3<8>>;
using IQ2_S = IQ<Octets<IQ2<10>>>;
using IQ2_XS = IQ<Octets<IQ2<9>>>;
using IQ2_XXS = IQ<Octets<IQ2<8>>>;
using IQ1_M = IQ<Octets<IQ1<true>>>;
using IQ1_S = IQ<Octets<IQ1<false>>>;
