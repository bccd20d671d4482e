// Translating terms into Z3 formulas. Floats become IEEE 754 floats, and fixed-width integers
// become bit-vectors of their true width. An op that Z3 has no theory for becomes an uninterpreted
// function, which can lose a proof but cannot make a false one.
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "prove/solve/solver.h"

#define Z3(name, ...) (encoder->z3->name(encoder->context __VA_OPT__(, ) __VA_ARGS__))

static unsigned width(Sort sort) {
    return 8 * (unsigned)dtype_size((DType)sort);
}

static bool is_signed(Sort sort) {
    return dtype_in((DType)sort, DTYPES_SIGNED);
}

// The float8 types are not IEEE's. Any float32 may stand for one of their values.
static Z3_sort encode_sort(Encoder *encoder, Sort sort) {
    encoder->has_float |= sort_is_float(sort);
    encoder->has_word |= sort_is_word(sort);
    encoder->has_integer |= sort == SORT_INTEGER;
    encoder->has_real |= sort == SORT_REAL;
    switch (sort) {
    case SORT_BOOL:
        return Z3(mk_bool_sort);
    case SORT_INTEGER:
        return Z3(mk_int_sort);
    case SORT_REAL:
        return Z3(mk_real_sort);
    case DTYPE_FLOAT16:
        return Z3(mk_fpa_sort, 5, 11);
    case DTYPE_BFLOAT16:
        return Z3(mk_fpa_sort, 8, 8);
    case DTYPE_FLOAT64:
        return Z3(mk_fpa_sort, 11, 53);
    default:
        return sort_is_float(sort) ? Z3(mk_fpa_sort, 8, 24) : Z3(mk_bv_sort, width(sort));
    }
}

static Z3_ast unknown_value(Encoder *encoder, const Term *term) {
    Sort sort = term->kind == TERM_FUNCTION ? SORT_INTEGER : term->sort;
    return Z3(mk_const, Z3(mk_int_symbol, term->id), encode_sort(encoder, sort));
}

static Z3_ast unknown_function(Encoder *encoder, const Term *term, const Z3_ast *args) {
    char name[64];
    snprintf(name, sizeof name, "f%d_%d_%d_%" PRId64 "_%" PRId64, term->kind, term->sort,
             term->args[0]->sort, term->value, term->extra);
    Z3_sort *domain = NEW_ARRAY(encoder->encoded.arena, Z3_sort, term->count);
    for (int i = 0; i < term->count; i++)
        domain[i] = Z3(get_sort, args[i]);
    encoder->has_function = true;
    Z3_func_decl function = Z3(mk_func_decl, Z3(mk_string_symbol, name), (unsigned)term->count,
                               domain, encode_sort(encoder, term->sort));
    return Z3(mk_app, function, (unsigned)term->count, args);
}

static Z3_ast whole(Encoder *encoder, Sort sort, int64_t value) {
    return Z3(mk_int64, value, encode_sort(encoder, sort));
}

static Z3_ast encode_float(Encoder *encoder, Sort sort, double value) {
    if (dtype_in((DType)sort, DTYPES_FLOAT8))
        sort = DTYPE_FLOAT32;
    uint64_t bits = 0;
    tensor_set_float(&(Tensor){.dtype = (DType)sort, .count = 1, .data = &bits}, 0, value);
    return Z3(mk_fpa_to_fp_bv, Z3(mk_unsigned_int64, bits, Z3(mk_bv_sort, width(sort))),
              encode_sort(encoder, sort));
}

static Z3_ast encode_constant(Encoder *encoder, const Term *term) {
    char digits[1400];
    if (term->sort == SORT_BOOL)
        return term->value ? Z3(mk_true) : Z3(mk_false);
    if (sort_is_float(term->sort))
        return encode_float(encoder, term->sort, term_double(term));
    if (term->sort != SORT_REAL)
        return whole(encoder, term->sort, term->value);
    if (term_infinity(term)) // Compares as any real that is large enough does.
        return unknown_value(encoder, term);
    if (term->kind == TERM_NUMERAL)
        snprintf(digits, sizeof digits, "%.1074f", term_double(term));
    else
        snprintf(digits, sizeof digits, "%" PRId64 "/%" PRId64, term->value, term->extra);
    return Z3(mk_numeral, digits, encode_sort(encoder, SORT_REAL));
}

static Z3_ast less(Encoder *encoder, Sort sort, Z3_ast a, Z3_ast b) {
    if (sort_is_word(sort))
        return is_signed(sort) ? Z3(mk_bvslt, a, b) : Z3(mk_bvult, a, b);
    return sort_is_float(sort) ? Z3(mk_fpa_lt, a, b) : Z3(mk_lt, a, b);
}

static Z3_ast extremum(Encoder *encoder, const Term *term, const Z3_ast *args) {
    Z3_ast best = args[0];
    for (int i = 1; i < term->count; i++) {
        Z3_ast better = term->kind == OP_MAX ? less(encoder, term->sort, best, args[i])
                                             : less(encoder, term->sort, args[i], best);
        if (sort_is_float(term->sort)) { // NaN wins, and -0 is below 0.
            Z3_ast low = term->kind == OP_MAX ? best : args[i];
            Z3_ast tie[] = {Z3(mk_fpa_eq, best, args[i]), Z3(mk_fpa_is_negative, low)};
            Z3_ast reasons[] = {better, Z3(mk_fpa_is_nan, args[i]), Z3(mk_and, 2, tie)};
            better = Z3(mk_or, 3, reasons);
        }
        best = Z3(mk_ite, better, args[i], best);
    }
    return best;
}

static Z3_ast encode_cast(Encoder *encoder, const Term *term, Z3_ast a) {
    Sort from = term->args[0]->sort, to = term->sort;
    Z3_sort sort = encode_sort(encoder, to);
    if (sort_is_word(from) && sort_is_word(to)) {
        if (width(to) <= width(from))
            return Z3(mk_extract, width(to) - 1, 0, a);
        unsigned more = width(to) - width(from);
        return is_signed(from) ? Z3(mk_sign_ext, more, a) : Z3(mk_zero_ext, more, a);
    }
    if (sort_is_word(from) && to == SORT_INTEGER)
        return Z3(mk_bv2int, a, is_signed(from));
    if (from == SORT_INTEGER && (to == SORT_REAL || sort_is_word(to)))
        return to == SORT_REAL ? Z3(mk_int2real, a) : Z3(mk_int2bv, width(to), a);
    if (dtype_in((DType)to, DTYPES_FLOAT) && sort_is_float(from))
        return Z3(mk_fpa_to_fp_float, Z3(mk_fpa_rne), a, sort);
    if (dtype_in((DType)to, DTYPES_FLOAT) && sort_is_word(from))
        return is_signed(from) ? Z3(mk_fpa_to_fp_signed, Z3(mk_fpa_rne), a, sort)
                               : Z3(mk_fpa_to_fp_unsigned, Z3(mk_fpa_rne), a, sort);
    if (sort_is_float(from) && sort_is_word(to))
        return is_signed(to) ? Z3(mk_fpa_to_sbv, Z3(mk_fpa_rtz), a, width(to))
                             : Z3(mk_fpa_to_ubv, Z3(mk_fpa_rtz), a, width(to));
    return to == SORT_REAL ? unknown_value(encoder, term) : NULL;
}

static Z3_ast encode_float_arithmetic(Encoder *encoder, int kind, Z3_ast a, Z3_ast b) {
    switch (kind) {
    case OP_ADD:
        return Z3(mk_fpa_add, Z3(mk_fpa_rne), a, b);
    case OP_MUL:
        return Z3(mk_fpa_mul, Z3(mk_fpa_rne), a, b);
    case OP_DIV:
        return Z3(mk_fpa_div, Z3(mk_fpa_rne), a, b);
    case OP_SQRT:
        return Z3(mk_fpa_sqrt, Z3(mk_fpa_rne), a);
    default:
        return NULL;
    }
}

static Z3_ast encode_float_op(Encoder *encoder, const Term *term, Z3_ast a, Z3_ast b) {
    switch (term->kind) {
    case OP_NEG:
        return Z3(mk_fpa_neg, a);
    case OP_ABS:
        return Z3(mk_fpa_abs, a);
    case OP_FLOOR:
        return Z3(mk_fpa_round_to_integral, Z3(mk_fpa_rtn), a);
    case OP_CEIL:
        return Z3(mk_fpa_round_to_integral, Z3(mk_fpa_rtp), a);
    case OP_ROUND:
        return Z3(mk_fpa_round_to_integral, Z3(mk_fpa_rne), a);
    default:
        return encoder->opaque_arithmetic ? NULL
                                          : encode_float_arithmetic(encoder, term->kind, a, b);
    }
}

static Z3_ast encode_word_op(Encoder *encoder, const Term *term, Z3_ast a, Z3_ast b) {
    Sort sort = term->sort;
    switch (term->kind) {
    case OP_NEG:
        return Z3(mk_bvneg, a);
    case OP_ABS:
        return Z3(mk_ite, less(encoder, sort, a, whole(encoder, sort, 0)), Z3(mk_bvneg, a), a);
    case OP_BITWISE_NOT:
        return Z3(mk_bvnot, a);
    case OP_ADD:
        return Z3(mk_bvadd, a, b);
    case OP_SUB:
        return Z3(mk_bvsub, a, b);
    case OP_MUL:
        return Z3(mk_bvmul, a, b);
    case OP_DIV:
        return is_signed(sort) ? Z3(mk_bvsdiv, a, b) : Z3(mk_bvudiv, a, b);
    case OP_MOD:
        return !is_signed(sort) ? Z3(mk_bvurem, a, b)
               : term->extra    ? Z3(mk_bvsrem, a, b)
                                : Z3(mk_bvsmod, a, b);
    case OP_BITWISE_AND:
        return Z3(mk_bvand, a, b);
    case OP_BITWISE_OR:
        return Z3(mk_bvor, a, b);
    case OP_BITWISE_XOR:
        return Z3(mk_bvxor, a, b);
    case OP_BIT_SHIFT:
        return term->extra ? Z3(mk_bvlshr, a, b) : Z3(mk_bvshl, a, b);
    default:
        return NULL;
    }
}

// Integers are kept linear, because Z3's count of its work does not bound the time of the rest.
static Z3_ast encode_integer_op(Encoder *encoder, const Term *term, const Z3_ast *args) {
    switch (term->kind) {
    case OP_ADD:
        return Z3(mk_add, (unsigned)term->count, args);
    case OP_SUB:
        return Z3(mk_sub, 2, args);
    case OP_NEG:
        return Z3(mk_unary_minus, args[0]);
    case OP_MUL:
        return term_is_constant(term->args[0]) ? Z3(mk_mul, 2, args) : NULL;
    case TERM_FLOOR_DIVIDE:
        return term_is_constant(term->args[1]) && term->args[1]->value > 0
                   ? Z3(mk_div, args[0], args[1])
                   : NULL;
    default:
        return NULL;
    }
}

// Any other function of reals is an unknown value, tied to its like by the axioms.
static Z3_ast encode_real_op(Encoder *encoder, const Term *term, const Z3_ast *args) {
    switch (term->kind) {
    case OP_ADD:
        return Z3(mk_add, 2, args);
    case OP_MUL:
        encoder->has_nonlinear |= !term_is_constant(term->args[0]);
        return Z3(mk_mul, 2, args);
    case OP_ABS:
        return Z3(mk_ite, Z3(mk_lt, args[0], whole(encoder, SORT_REAL, 0)),
                  Z3(mk_unary_minus, args[0]), args[0]);
    default:
        return unknown_value(encoder, term);
    }
}

// NULL leaves it to an unknown function.
static Z3_ast encode_op(Encoder *encoder, const Term *term, const Z3_ast *args) {
    Z3_ast a = args[0], b = args[term->count - 1];
    switch (term->kind) {
    case TERM_APPLY:
        return NULL;
    case TERM_MARK:
        return a;
    case OP_NOT:
        return Z3(mk_not, a);
    case OP_AND:
        return Z3(mk_and, (unsigned)term->count, args);
    case OP_WHERE:
        return Z3(mk_ite, a, args[1], b);
    case TERM_SAME:
        return Z3(mk_eq, a, b);
    case OP_EQUAL:
        return Z3(mk_fpa_eq, a, b);
    case OP_LESS:
        return less(encoder, term->args[0]->sort, a, b);
    case OP_LESS_OR_EQUAL:
        return Z3(mk_fpa_leq, a, b);
    case OP_IS_NAN:
        return Z3(mk_fpa_is_nan, a);
    case OP_CAST:
        return encode_cast(encoder, term, a);
    case OP_MAX:
    case OP_MIN:
        return extremum(encoder, term, args);
    default:
        break;
    }
    if (term->sort == SORT_REAL)
        return encode_real_op(encoder, term, args);
    if (term->sort == SORT_INTEGER)
        return encode_integer_op(encoder, term, args);
    if (term->args[0]->sort != term->args[term->count - 1]->sort)
        return NULL;
    return sort_is_word(term->sort) ? encode_word_op(encoder, term, a, b)
                                    : encode_float_op(encoder, term, a, b);
}

static Z3_ast encode_new(Encoder *encoder, const Term *term) {
    if (term->kind == TERM_CONSTANT || term->kind == TERM_NUMERAL)
        return encode_constant(encoder, term);
    bool was_word =
        term->kind == OP_CAST && term->sort == SORT_REAL && sort_is_word(term->args[0]->sort);
    if (term->count == 0 || term->kind == TERM_FUNCTION || term->kind == TERM_ALL || was_word)
        return unknown_value(encoder, term);
    Z3_ast *args = NEW_ARRAY(encoder->encoded.arena, Z3_ast, term->count);
    for (int i = 0; i < term->count; i++)
        if (!(args[i] = encode_term(encoder, term->args[i])))
            return NULL;
    Z3_ast result = encode_op(encoder, term, args);
    if (Z3(get_error_code) != Z3_OK)
        return NULL;
    return result ? result : unknown_function(encoder, term, args);
}

Z3_ast encode_term(Encoder *encoder, const Term *term) {
    Z3_ast result = (Z3_ast)term_map_get(&encoder->encoded, term, 0);
    if (!result && (result = encode_new(encoder, term)))
        term_map_put(&encoder->encoded, term, 0, result);
    return result;
}
