#include "passes/journal.h"

#include "onnx/onnx.h"

void journal_fire(Journal *journal, const char *name, const Rule *rule) {
    journal->tally_of.arena = journal->arena;
    void **slot = map_slot(&journal->tally_of, name);
    if (!*slot) {
        *slot = COPY_ARRAY(journal->arena, int, &journal->tallies.count, 1);
        PUSH(journal->arena, journal->tallies, (Tally){name, rule, 0});
    }
    int tally = *(const int *)*slot;
    journal->tallies.items[tally].count++;
    journal->steps++;
    if (journal->detailed)
        PUSH(journal->arena, journal->firings, (Firing){tally, journal->participants.count, 0});
}

void journal_note(Journal *journal, const char *node, const char *op, bool made) {
    if (!journal->detailed)
        return;
    PUSH(journal->arena, journal->participants, (Participant){node, op, made});
    journal->firings.items[journal->firings.count - 1].participant_count++;
}

void journal_note_node(Journal *journal, const Node *node, bool made) {
    if (journal->detailed)
        journal_note(journal, node_label(node), onnx_op_name(node), made);
}
