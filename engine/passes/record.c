// Tells the journal of each firing, and shows it to whoever asked for a trace.
#include <inttypes.h>

#include "passes/driver.h"

// The values of a backward graph have no names until they are written.
static const char *name_of(const Value *value) {
    if (value && value->name)
        return value->name;
    return value && value->producer && value->producer->name ? value->producer->name : "_";
}

static void add_value(Text *text, const Value *value) {
    enum { MAX_SHOWN = 4 };
    if (value && value->constant && (value->constant->count <= MAX_SHOWN || !value->name))
        text_add_tensor(text, value->constant, MAX_SHOWN);
    else
        text_add(text, name_of(value));
}

static void add_node(Text *text, const Node *node) {
    for (int i = 0; i < node->output_count; i++) {
        text_add(text, i ? ", " : "");
        add_value(text, node->outputs[i]);
    }
    text_format(text, " = %s(", node_op_name(node));
    const char *separator = "";
    for (int i = 0; i < node->operand_count; i++, separator = ", ") {
        text_add(text, separator);
        add_value(text, node->inputs[i]);
    }
    for (int i = 0; i < node->op->param_count; i++) {
        Attr param = node->params[i];
        if (attr_equal(param, node->op->params[i].fallback))
            continue;
        text_format(text, "%s%s=", separator, node->op->params[i].name);
        if (param.kind == ATTR_INPUT)
            add_value(text, param.input);
        else
            text_add_attr(text, param);
        separator = ", ";
    }
    text_add(text, ")");
}

void driver_record(Driver *driver, const char *name, const Rule *rule) {
    journal_fire(driver->journal, name, rule);
    if (driver->journal->trace)
        journal_trace(driver->journal, &driver->scratch,
                      arena_format(&driver->scratch, "step %" PRId64 ": ", driver->journal->steps),
                      name);
}

void driver_record_node(Driver *driver, const Node *node, bool made) {
    journal_note_node(driver->journal, node, made);
    if (!driver->journal->trace)
        return;
    Text line = {.arena = &driver->scratch};
    add_node(&line, node);
    journal_trace(driver->journal, line.arena, made ? "  + " : "  - ", text_string(&line));
}

void driver_record_value(Driver *driver, const Value *old, const Value *replacement) {
    if (!driver->journal->trace)
        return;
    Text line = {.arena = &driver->scratch};
    text_format(&line, "%s = ", name_of(old));
    add_value(&line, replacement);
    journal_trace(driver->journal, line.arena, "  + ", text_string(&line));
}
