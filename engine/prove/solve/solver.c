// Running Z3. Its effort is limited by its own count of work, so that answers repeat; the clock is
// only a backstop for the procedures that count too little.
#include "prove/solve/solver.h"

#include <math.h>
#include <stdlib.h>

#include "base/checked.h"
#include "base/clock.h"
#include "base/guard.h"

#define Z3(name, ...) (solver->z3.name(solver->context __VA_OPT__(, ) __VA_ARGS__))

enum {
    MIN_BACKSTOP_MILLISECONDS = 20000,
    UNITS_PER_MILLISECOND = 50, // Of Z3's: about a hundredth of its speed.
                                // In units of Terms.work, of which a microsecond has about twenty.
    CONTEXT_COST = 60000,
    QUERY_COST = 4000,
    TERM_COST = 30,
};

static void charge(Solver *solver, int64_t work) {
    solver->work += work;
    solver->terms->work += work;
}

static const char OUT_OF_MEMORY[] = "Z3 ran out of memory";

static const char OUT_OF_TIME[] = "Z3 ran out of time because the machine is busy; try again";

static int64_t backstop_milliseconds(int64_t limit) {
    return max_i64(limit / UNITS_PER_MILLISECOND, MIN_BACKSTOP_MILLISECONDS);
}

static void release(void *solver) {
    solver_close(solver);
}

static void interrupt(void *context) {
    Solver *solver = context;
    Z3(interrupt);
}

static bool open_context(Solver *solver) {
    if (solver->context || solver->failure)
        return !solver->failure;
    Z3Api *z3 = &solver->z3;
    Error error;
    if (z3_load(z3, &error) != STATUS_OK) {
        solver->failure = arena_format(&solver->terms->arena, "%s", error.message);
        return false;
    }
    Z3_config config = z3->mk_config();
    if (config) {
        solver->context = z3->mk_context(config);
        z3->del_config(config);
    }
    if (!solver->context) {
        solver->failure = OUT_OF_MEMORY;
        return false;
    }
    Z3(set_error_handler, NULL);
    guard_hold(release, solver);
    charge(solver, CONTEXT_COST);
    return true;
}

void solver_close(Solver *solver) {
    guard_drop(solver);
    if (solver->context)
        Z3(del_context);
    solver->context = NULL;
}

// NULL for Z3's general procedure.
static const char *tactic_for(const Encoder *encoder) {
    bool has_numbers = encoder->has_integer || encoder->has_real;
    if (encoder->has_nonlinear && !encoder->has_integer && !encoder->has_word &&
        !encoder->has_float && !encoder->has_function)
        return "qfnra-nlsat";
    if (has_numbers || encoder->has_function)
        return NULL;
    return encoder->has_float ? "qffp" : encoder->has_word ? "qfbv" : NULL;
}

static Z3_solver new_solver(Solver *solver, const char *tactic_name, int64_t limit) {
    Z3_tactic tactic = tactic_name ? Z3(mk_tactic, tactic_name) : NULL;
    if (tactic)
        Z3(tactic_inc_ref, tactic);
    Z3_solver made = tactic ? Z3(mk_solver_from_tactic, tactic) : Z3(mk_simple_solver);
    Z3(solver_inc_ref, made);
    if (tactic)
        Z3(tactic_dec_ref, tactic);
    Z3_params params = Z3(mk_params);
    Z3(params_inc_ref, params);
    Z3(params_set_uint, params, Z3(mk_string_symbol, "rlimit"), (unsigned)limit);
    Z3(params_set_uint, params, Z3(mk_string_symbol, "timeout"),
       (unsigned)backstop_milliseconds(limit));
    Z3(params_set_bool, params, Z3(mk_string_symbol, "ctrl_c"), false);
    Z3(solver_set_params, made, params);
    Z3(params_dec_ref, params);
    return made;
}

// Reads the error of the latest call, which the next one clears.
static bool call_failed(Solver *solver) {
    Z3_error_code code = Z3(get_error_code);
    if (code == Z3_MEMOUT_FAIL)
        solver->failure = OUT_OF_MEMORY;
    return code != Z3_OK;
}

static Z3_lbool check(Solver *solver, Z3_solver used, Z3_ast formula, int64_t limit) {
    Z3(solver_assert, used, formula);
    if (call_failed(solver))
        return Z3_L_UNDEF;
    double started = clock_seconds(), worked = clock_thread_seconds();
    guard_allow_interrupt(interrupt, solver);
    Z3_lbool answer = Z3(solver_check, used);
    guard_allow_interrupt(NULL, NULL);
    guard_poll(); // So no verdict rests on an interrupted query.
    if (call_failed(solver))
        answer = Z3_L_UNDEF;
    // Some procedures catch the exception themselves.
    if (answer == Z3_L_UNDEF && !solver->failure &&
        strstr(Z3(solver_get_reason_unknown, used), "memory"))
        solver->failure = OUT_OF_MEMORY;
    // Z3 times by the wall clock. If it was mostly kept waiting, that says nothing of the query.
    double backstop = (double)backstop_milliseconds(limit) / 1000;
    if (answer == Z3_L_UNDEF && !solver->failure && clock_seconds() - started >= backstop &&
        clock_thread_seconds() - worked < backstop / 2)
        solver->failure = OUT_OF_TIME;
    return answer;
}

static void count_work(Solver *solver, Z3_solver used) {
    Z3_stats stats = Z3(solver_get_statistics, used);
    Z3(stats_inc_ref, stats);
    for (unsigned i = 0; i < Z3(stats_size, stats); i++)
        if (string_equal(Z3(stats_get_key, stats, i), "rlimit count") &&
            Z3(stats_is_uint, stats, i)) {
            int64_t total = Z3(stats_get_uint_value, stats, i);
            charge(solver, Z3_UNIT * (total - solver->spent));
            solver->spent = total;
        }
    Z3(stats_dec_ref, stats);
    charge(solver, QUERY_COST);
}

static const Term *float_in_model(Solver *solver, Z3_model model, Z3_ast variable, Sort sort) {
    Z3_ast is_nan = NULL, encoded = NULL;
    uint64_t bits = 0;
    if (Z3(model_eval, model, Z3(mk_fpa_is_nan, variable), true, &is_nan) &&
        Z3(get_bool_value, is_nan) == Z3_L_TRUE)
        return term_number(solver->terms, sort, NAN, false);
    if (!Z3(model_eval, model, Z3(mk_fpa_to_ieee_bv, variable), true, &encoded) ||
        !Z3(get_numeral_uint64, encoded, &bits))
        return NULL;
    DType stored = dtype_in((DType)sort, DTYPES_FLOAT8) ? DTYPE_FLOAT32 : (DType)sort;
    double value = tensor_float(&(Tensor){.dtype = stored, .count = 1, .data = &bits}, 0);
    return term_number(solver->terms, sort, value, false);
}

static const Term *value_in_model(Solver *solver, Z3_model model, Z3_ast variable, Sort sort) {
    Terms *terms = solver->terms;
    if (sort_is_float(sort))
        return float_in_model(solver, model, variable, sort);
    Z3_ast value = NULL;
    if (!Z3(model_eval, model, variable, true, &value))
        return NULL;
    if (sort == SORT_BOOL)
        return term_bool(terms, Z3(get_bool_value, value) == Z3_L_TRUE);
    if (sort == SORT_REAL)
        return term_number(terms, sort, strtod(Z3(get_numeral_decimal_string, value, 60), NULL),
                           false);
    int64_t whole = 0;
    bool fits = sort == SORT_INTEGER ? Z3(get_numeral_int64, value, &whole)
                                     : Z3(get_numeral_uint64, value, (uint64_t *)&whole);
    return fits ? term_whole(terms, sort, whole) : NULL;
}

static void read_model(Solver *solver, Z3_solver used, const Encoder *encoder, const Query *query) {
    Z3_model model = Z3(solver_get_model, used);
    if (!model)
        return;
    Z3(model_inc_ref, model);
    for (int i = 0; i < query->wanted_count; i++) {
        Z3_ast variable = (Z3_ast)term_map_get(&encoder->encoded, query->wanted[i], 0);
        if (variable)
            query->values[i] = value_in_model(solver, model, variable, query->wanted[i]->sort);
    }
    Z3(model_dec_ref, model);
}

Truth solver_satisfiable(Solver *solver, const Query *query) {
    if (!open_context(solver))
        return TRUTH_MAYBE;
    Terms *terms = solver->terms;
    const Term *formula = term_and(terms, query->formula, axioms_for(terms, query->formula));
    ArenaMark mark = arena_mark(&terms->scratch);
    Encoder encoder = {.z3 = &solver->z3,
                       .context = solver->context,
                       .terms = terms,
                       .opaque_arithmetic = query->opaque_arithmetic,
                       .encoded = {.arena = &terms->scratch}};
    Z3_ast encoded = encode_term(&encoder, formula);
    Z3_lbool answer = Z3_L_UNDEF;
    if (!call_failed(solver) && encoded) {
        Z3_solver used = new_solver(solver, tactic_for(&encoder), query->limit);
        answer = check(solver, used, encoded, query->limit);
        if (!solver->failure)
            count_work(solver, used);
        charge(solver, (int64_t)TERM_COST * encoder.encoded.count);
        if (answer == Z3_L_TRUE && query->wanted_count > 0)
            read_model(solver, used, &encoder, query);
        Z3(solver_dec_ref, used);
    }
    arena_rewind(&terms->scratch, mark);
    return answer == Z3_L_TRUE ? TRUTH_YES : answer == Z3_L_FALSE ? TRUTH_NO : TRUTH_MAYBE;
}
