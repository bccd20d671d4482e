// The text of a declaration suggests how to fill in its operands and attributes. Running its
// forward call on them shows whether that gives the node in hand.
#include "passes/gradient_ops.h"

#include "language/interpret.h"

typedef struct Declaration {
    const Op *op;
    const Expr *forward; // The call of F.
    int x, g;            // Positions among the op's operands.
} Declaration;

typedef VEC(Declaration) DeclarationVec;

struct GradientOps {
    Builder *builder;
    DeclarationVec *by_forward; // By F's id.
};

// The id of the op that an expression calls, or -1.
static int called_op(const Expr *expr) {
    switch (expr->kind) {
    case EXPR_CALL:
        return expr->op->id;
    case EXPR_ADD:
        return OP_ADD;
    case EXPR_SUBTRACT:
        return OP_SUB;
    case EXPR_MULTIPLY:
        return OP_MUL;
    case EXPR_DIVIDE:
        return OP_DIV;
    case EXPR_NEGATE:
        return OP_NEG;
    default:
        return -1;
    }
}

// The position of the op's operand that an expression names, or -1.
static int named_operand(const Op *op, const Expr *expr) {
    return expr->kind == EXPR_VARIABLE && expr->slot < op->operand_count ? expr->slot : -1;
}

static void declare(GradientOps *gradients, const Op *op) {
    const Expr *result = rule_body(&op->definition->cases[0]);
    while (result->kind == EXPR_BLOCK)
        result = &result->args[result->arg_count - 1];
    if (result->kind != EXPR_BUILTIN || result->builtin != BUILTIN_GRAD || result->arg_count != 3)
        return;
    Declaration declaration = {op, &result->args[0], named_operand(op, &result->args[1]),
                               named_operand(op, &result->args[2])};
    int forward = called_op(declaration.forward);
    if (forward >= 0 && declaration.x >= 0 && declaration.g >= 0)
        PUSH(gradients->builder->arena, gradients->by_forward[forward], declaration);
}

GradientOps *gradient_ops_new(Builder *builder) {
    int count = builder->ops->by_id.count;
    GradientOps *gradients = NEW(builder->arena, GradientOps);
    *gradients = (GradientOps){builder, NEW_ARRAY(builder->arena, DeclarationVec, count)};
    for (int id = OP_CODE_COUNT; id < count; id++) // The library's were added first.
        if (builder->ops->by_id.items[id]->flags & OP_GRADIENT)
            declare(gradients, builder->ops->by_id.items[id]);
    return gradients;
}

// Binds the gradient op's operands in `slots` and its attributes in `params`.
static bool bind_arguments(Builder *builder, const Declaration *declaration, const Node *node,
                           int operand, Datum *slots, Attr *params) {
    const Op *op = declaration->op;
    int position = 0;
    bool is_for_operand = false;
    for (int i = 0; i < declaration->forward->arg_count; i++) {
        const Expr *argument = &declaration->forward->args[i];
        if (argument->kind == EXPR_KEYWORD) {
            const Expr *value = &argument->args[0];
            int index = value->kind == EXPR_VARIABLE ? value->slot - op->operand_count : -1;
            if (index >= 0 && index < op->param_count)
                params[index] = node->params[argument->param];
            continue;
        }
        bool is_run = argument->kind == EXPR_SPREAD;
        int slot = named_operand(op, is_run ? &argument->args[0] : argument);
        if (slot < 0 || slot == declaration->g || (!is_run && position == node->operand_count))
            return false;
        if (slot == declaration->x) {
            if (position != operand) // Also if x is given twice, which makes the gradient a sum.
                return false;
            is_for_operand = true;
        }
        int count = is_run ? node->operand_count - position : 1;
        slots[slot] = is_run ? datum_of_values(builder->arena, count, node->inputs + position)
                             : datum_tensor(node->inputs[position]);
        position += count;
    }
    return is_for_operand;
}

static bool build_gradient_op(Builder *builder, const Op *op, const Datum *slots,
                              const Attr *params, Node **node) {
    ValueVec operands = {0};
    for (int i = 0; i < op->operand_count; i++) {
        bool is_run = op->operands[i].arity != ARITY_ONE;
        if (slots[i].kind != (is_run ? DATUM_LIST : DATUM_TENSOR))
            return false;
        for (int j = 0; j < (is_run ? slots[i].count : 1); j++)
            PUSH(builder->arena, operands, is_run ? slots[i].items[j].tensor : slots[i].tensor);
    }
    Call call = {op, operands.items, operands.count, params, .output_count = 1};
    return build_node(builder, call, node) == STATUS_OK &&
           (*node)->outputs[0]->type.rank != RANK_UNKNOWN;
}

static bool is_same_call(const Node *a, const Node *b) {
    if (!a || a->op != b->op || a->operand_count != b->operand_count)
        return false;
    for (int i = 0; i < a->operand_count; i++)
        if (a->inputs[i] != b->inputs[i])
            return false;
    for (int i = 0; i < a->op->param_count; i++)
        if (!attr_equal(a->params[i], b->params[i]))
            return false;
    return true;
}

static Value *try_declaration(Builder *builder, const Declaration *declaration, const Node *node,
                              int operand, Value *g) {
    const Op *op = declaration->op;
    Datum *slots = NEW_ARRAY(builder->arena, Datum, op->definition->cases[0].slot_count);
    Attr *params = NEW_ARRAY(builder->arena, Attr, op->param_count);
    slots[declaration->g] = datum_tensor(g);
    Node *gradient;
    if (!bind_arguments(builder, declaration, node, operand, slots, params) ||
        !build_gradient_op(builder, op, slots, params, &gradient))
        return NULL;
    for (int i = 0; i < op->param_count; i++) // As it holds them: a float is now a float32.
        slots[op->operand_count + i] = datum_of_attr(builder, gradient->params[i]);
    Datum forward;
    Interpreter interpreter = {.builder = builder, .slots = slots};
    bool means_node = interpret(&interpreter, declaration->forward, &forward) == OUTCOME_VALUE &&
                      forward.kind == DATUM_TENSOR && is_same_call(forward.tensor->producer, node);
    return means_node ? gradient->outputs[0] : NULL;
}

Value *gradient_ops_emit(void *gradient_ops, const Node *node, int operand, Value *g) {
    const GradientOps *gradients = gradient_ops;
    DeclarationVec declarations = gradients->by_forward[node->op->id];
    Builder trial = *gradients->builder; // A declaration that does not serve is no failure.
    Value *gradient = NULL;
    for (int i = 0; i < declarations.count && !gradient; i++)
        gradient = try_declaration(&trial, &declarations.items[i], node, operand, g);
    return gradient;
}
