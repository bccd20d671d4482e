#include "passes/journal.h"

static int find_tally(Journal *journal, const char *name, const Rule *rule) {
    const int *known = pointer_get(&journal->tally_by_address, name);
    if (known)
        return *known;
    journal->tally_by_name.arena = journal->tally_by_address.arena = journal->arena;
    void **slot = map_slot(&journal->tally_by_name, name);
    if (!*slot) {
        *slot = COPY_ARRAY(journal->arena, int, &journal->tallies.count, 1);
        PUSH(journal->arena, journal->tallies, (Tally){name, rule, 0});
    }
    *pointer_slot(&journal->tally_by_address, name) = *slot;
    return *(const int *)*slot;
}

void journal_fire(Journal *journal, const char *name, const Rule *rule) {
    int tally = find_tally(journal, name, rule);
    journal->tallies.items[tally].count++;
    journal->steps++;
    if (journal->detailed)
        PUSH(journal->arena, journal->firings, (Firing){tally, journal->participants.count, 0});
}

void journal_trace(const Journal *journal, Arena *scratch, const char *prefix, const char *line) {
    if (journal->trace)
        journal->trace(journal->context,
                       arena_format(scratch, "%s%s", prefix, string_printable(scratch, line)));
}

void journal_note(Journal *journal, const char *node, const char *op, bool made) {
    if (!journal->detailed)
        return;
    PUSH(journal->arena, journal->participants, (Participant){node, op, made});
    journal->firings.items[journal->firings.count - 1].participant_count++;
}

void journal_note_node(Journal *journal, const Node *node, bool made) {
    if (journal->detailed)
        journal_note(journal, node_label(node), node_op_name(node), made);
}
