// Z3, loaded on first use, so that a run with only the shipped rules never pays for it.
#pragma once

#include <stdbool.h>
#include <z3.h>

#include "base/status.h"

// clang-format off
#define Z3_FUNCTIONS(X)                                                                            \
    X(mk_config) X(del_config) X(mk_context) X(del_context) X(set_error_handler)                   \
    X(get_error_code) X(mk_string_symbol) X(mk_int_symbol) X(mk_params) X(params_inc_ref)          \
    X(params_dec_ref) X(params_set_uint) X(params_set_bool) X(mk_tactic) X(tactic_inc_ref) X(tactic_dec_ref)          \
    X(mk_simple_solver) X(mk_solver_from_tactic) X(solver_inc_ref) X(solver_dec_ref)               \
    X(solver_set_params) X(solver_assert) X(solver_check) X(solver_get_model) X(model_inc_ref)     \
    X(model_dec_ref) X(model_eval) X(get_bool_value) X(get_numeral_uint64) X(get_numeral_int64)    \
    X(get_numeral_decimal_string) X(solver_get_statistics) X(stats_inc_ref) X(stats_dec_ref)       \
    X(stats_size) X(stats_get_key) X(stats_is_uint) X(stats_get_uint_value)                        \
    X(mk_bool_sort) X(mk_int_sort) X(mk_real_sort) X(mk_bv_sort) X(mk_fpa_sort) X(get_sort)        \
    X(mk_const) X(mk_func_decl) X(mk_app) X(mk_true) X(mk_false) X(mk_not) X(mk_and) X(mk_or) X(mk_fpa_is_negative) X(mk_ite)     \
    X(mk_eq) X(mk_numeral) X(mk_int64) X(mk_unsigned_int64) X(mk_add) X(mk_mul) X(mk_sub)          \
    X(mk_unary_minus) X(mk_div) X(mk_lt) X(mk_int2real) X(mk_bv2int) X(mk_int2bv) X(mk_bvneg)      \
    X(mk_bvnot) X(mk_bvadd) X(mk_bvsub) X(mk_bvmul) X(mk_bvsdiv) X(mk_bvudiv) X(mk_bvsrem)         \
    X(mk_bvsmod) X(mk_bvurem) X(mk_bvand) X(mk_bvor) X(mk_bvxor) X(mk_bvshl) X(mk_bvlshr)          \
    X(mk_bvslt) X(mk_bvult) X(mk_extract) X(mk_sign_ext) X(mk_zero_ext) X(mk_fpa_rne)              \
    X(mk_fpa_rtz) X(mk_fpa_rtp) X(mk_fpa_rtn) X(mk_fpa_neg) X(mk_fpa_abs) X(mk_fpa_add)            \
    X(mk_fpa_mul) X(mk_fpa_div) X(mk_fpa_sqrt) X(mk_fpa_round_to_integral) X(mk_fpa_eq)            \
    X(mk_fpa_lt) X(mk_fpa_leq) X(mk_fpa_is_nan) X(mk_fpa_to_fp_bv) X(mk_fpa_to_fp_float)           \
    X(mk_fpa_to_fp_signed) X(mk_fpa_to_fp_unsigned) X(mk_fpa_to_sbv) X(mk_fpa_to_ubv)              \
    X(mk_fpa_to_ieee_bv) X(get_full_version) X(solver_get_reason_unknown) X(interrupt)
// clang-format on

typedef struct Z3Api {
#define Z3_MEMBER(name) __typeof__(Z3_##name) *name;
    Z3_FUNCTIONS(Z3_MEMBER)
#undef Z3_MEMBER
} Z3Api;

// A failure gives the loader's reason. Once loaded, the library stays until the process ends.
Status z3_load(Z3Api *api, Error *error);
