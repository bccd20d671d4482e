// Breaks a heading or a clause into lines.
//
// The words are grouped into a tree of pieces, by brackets and then by precedence. A line may end
// between two parts of a piece, and the next line then starts under the piece's first word. Each
// line has a cost, which grows with the depth of the piece that it divides, and each character
// beyond the margin costs far more. Dynamic programming finds the cheapest layout: for each piece
// and each column that it may start in, it keeps the few layouts that no other beats in both cost
// and the column in which it ends.
#include "format/words.h"

#include "base/checked.h"
#include "grammar/rules_parser.h"

enum {
    COST_OF_LINE = 100,
    COST_OF_DEPTH = 60,
    COST_OF_AWKWARD = 400,
    COST_OF_OVERFLOW = 10000,
    NO_BREAK = -1,
    MAX_LAYOUTS = 6,
};

// A set of line breaks, which shares its parts with other sets.
typedef struct Breaks {
    const struct Breaks *earlier, *within;
    int word, indent; // The indent is SAME_LINE if this link adds only `within`.
} Breaks;

typedef struct Layout {
    int column; // Where it ends.
    int64_t cost;
    const Breaks *breaks;
} Layout;

typedef struct Layouts {
    Layout items[MAX_LAYOUTS + 1]; // The cheapest first.
    int count;
} Layouts;

typedef struct Solution {
    const struct Solution *other;
    int start;
    Layouts layouts;
} Solution;

typedef struct Piece {
    int first;
    VEC(struct Piece *) parts; // None for a single word.
    int break_cost;            // NO_BREAK if only a comment can end a line here.
    int ragged_cost;           // For going on in the last line of a part that has several.
    int hang;                  // How far its further lines are indented.
    bool all_or_none;          // Of its parts start lines.
    bool starts_lines;         // Each part that has several lines should start one.
    const Solution *solutions;
} Piece;

typedef struct Sheet {
    Arena *arena;
    Word *words;
} Sheet;

// ---- Pieces

static Piece *piece_new(const Sheet *sheet, int first, int break_cost, int hang) {
    return COPY_ARRAY(sheet->arena, Piece,
                      (&(Piece){first, .break_cost = break_cost, .hang = hang}), 1);
}

static Piece *single(const Sheet *sheet, int word) {
    return piece_new(sheet, word, NO_BREAK, 0);
}

static Piece *pair(const Sheet *sheet, Piece *left, Piece *right, int break_cost, int hang) {
    Piece *piece = piece_new(sheet, left->first, break_cost, hang);
    PUSH(sheet->arena, piece->parts, left);
    PUSH(sheet->arena, piece->parts, right);
    return piece;
}

static int line_cost(int depth) {
    return COST_OF_LINE + COST_OF_DEPTH * depth;
}

static Piece *group(const Sheet *sheet, int first, int end, int depth);

// A line may end after the bracket of a call, which leaves more room for its arguments.
static Piece *brackets(const Sheet *sheet, int first, int opener, int depth) {
    int closer = sheet->words[opener].last;
    Piece *piece = single(sheet, opener);
    if (first < opener)
        piece = pair(sheet, single(sheet, first), piece, NO_BREAK, INDENT);
    if (opener + 1 < closer)
        piece = pair(sheet, piece, group(sheet, opener + 1, closer, depth + 1),
                     first < opener ? line_cost(depth) + COST_OF_AWKWARD : NO_BREAK,
                     first < opener ? INDENT : 1);
    return pair(sheet, piece, single(sheet, closer), NO_BREAK, 0);
}

// Words and brackets that no operator parts.
static Piece *phrase(const Sheet *sheet, int first, int end, int depth) {
    const Word *words = sheet->words;
    Piece *piece = piece_new(sheet, first, NO_BREAK, INDENT);
    for (int i = first; i < end;) {
        bool is_call = i + 1 < end && words[i].token.kind == TOKEN_NAME &&
                       words[i + 1].token.kind == TOKEN_OPEN_PAREN;
        int last = words[i + is_call].last;
        Piece *part = last > i ? brackets(sheet, i, i + is_call, depth) : single(sheet, i);
        PUSH(sheet->arena, piece->parts, part);
        i = last + 1;
    }
    return piece->parts.count == 1 ? piece->parts.items[0] : piece;
}

// Most operators start a line, and these end one.
static bool trails(Joint joint) {
    return joint == JOINT_COMMA || joint == JOINT_BINDING || joint == JOINT_COLON;
}

static Piece *part_of(const Sheet *sheet, int first, int end, Joint joint, int depth) {
    const Word *words = sheet->words;
    if (end - first > 1 && trails(joint) && words[end - 1].joint == joint)
        return pair(sheet, group(sheet, first, end - 1, depth), single(sheet, end - 1), NO_BREAK,
                    0);
    return group(sheet, first, end, depth);
}

static Piece *split(const Sheet *sheet, int first, int end, Joint joint, int depth) {
    bool awkward = joint == JOINT_BINDING || joint == JOINT_COLON || joint == JOINT_AS;
    Piece *piece = piece_new(sheet, first, line_cost(depth) + awkward * COST_OF_AWKWARD,
                             joint == JOINT_HEADING ? 2 * INDENT : awkward * INDENT);
    piece->ragged_cost = joint == JOINT_FOR ? COST_OF_AWKWARD : COST_OF_LINE / 2;
    piece->break_cost += joint == JOINT_IF ? COST_OF_LINE : 0;
    piece->starts_lines = joint == JOINT_BAR || joint == JOINT_ELSE || joint == JOINT_HEADING;
    piece->all_or_none = joint == JOINT_BAR || joint == JOINT_ELSE;
    for (int start = first, i = first; start < end; i = i < end ? sheet->words[i].last + 1 : i) {
        if (i < end && (i == first || sheet->words[i].joint != joint))
            continue;
        int cut = i < end ? i + trails(joint) : end;
        Piece *part = part_of(sheet, start, cut, joint, depth + !awkward);
        PUSH(sheet->arena, piece->parts, part);
        start = cut;
    }
    return piece;
}

static Piece *group(const Sheet *sheet, int first, int end, int depth) {
    const Word *words = sheet->words;
    bool leads = words[first].starts_clause || words[first].joint != JOINT_NONE;
    if (leads && words[first].last == first && end - first > 1 &&
        words[first].token.kind != TOKEN_LET && words[first].token.kind != TOKEN_FOR)
        return pair(sheet, single(sheet, first), group(sheet, first + 1, end, depth), NO_BREAK,
                    INDENT);
    Joint loosest = JOINT_NONE;
    for (int i = words[first].last + 1; i < end; i = words[i].last + 1)
        loosest = words[i].joint < loosest ? words[i].joint : loosest;
    return loosest == JOINT_NONE ? phrase(sheet, first, end, depth)
                                 : split(sheet, first, end, loosest, depth);
}

// ---- Layouts

// The column stops at the margin, since every character after that costs the same.
static Layout advance(Layout layout, int width) {
    int64_t end = (int64_t)layout.column + width;
    layout.cost += COST_OF_OVERFLOW * max_i64(end - LINE_WIDTH, 0);
    layout.column = (int)min_i64(end, LINE_WIDTH);
    return layout;
}

// Returns where the layout is kept, or NULL if it is of no use.
static Layout *offer(Layouts *layouts, Layout layout) {
    int kept = 0;
    for (int i = 0; i < layouts->count; i++)
        if (layouts->items[i].cost <= layout.cost && layouts->items[i].column <= layout.column)
            return NULL;
    for (int i = 0; i < layouts->count; i++)
        if (layouts->items[i].cost < layout.cost || layouts->items[i].column < layout.column)
            layouts->items[kept++] = layouts->items[i];
    int place = kept;
    for (; place > 0 && layouts->items[place - 1].cost > layout.cost; place--)
        layouts->items[place] = layouts->items[place - 1];
    layouts->items[place] = layout;
    layouts->count = (int)min_i64(kept + 1, MAX_LAYOUTS);
    return place < MAX_LAYOUTS ? &layouts->items[place] : NULL;
}

static void offer_with(const Sheet *sheet, Layouts *layouts, Layout layout, Breaks breaks) {
    Layout *kept = offer(layouts, layout);
    if (kept && (breaks.within || breaks.indent != SAME_LINE))
        kept->breaks = COPY_ARRAY(sheet->arena, Breaks, &breaks, 1);
}

enum { MAY_STAY = 1, MAY_BREAK = 2 };

static Layouts solve(const Sheet *sheet, Piece *piece, int start);

// Adds a part to a layout, and then the space or the line break before `next`, if there is one.
static void extend(const Sheet *sheet, const Piece *piece, int index, int indent, unsigned choices,
                   Layout before, Layouts *layouts) {
    Layouts own = solve(sheet, piece->parts.items[index], before.column);
    int next = index + 1 < piece->parts.count ? piece->parts.items[index + 1]->first : -1;
    bool forced = next >= 0 && sheet->words[next].follows_comment;
    for (int i = 0; i < own.count; i++) {
        Layout layout = {own.items[i].column, before.cost + own.items[i].cost, before.breaks};
        Breaks breaks = {before.breaks, own.items[i].breaks, next, SAME_LINE};
        bool stayed_on = index > 0 && before.column != indent;
        if (breaks.within && piece->starts_lines && stayed_on)
            layout.cost += COST_OF_AWKWARD;
        if (next < 0) {
            offer_with(sheet, layouts, layout, breaks);
            continue;
        }
        if (choices & MAY_STAY && !forced) {
            Layout stayed = advance(layout, sheet->words[next].spaced);
            stayed.cost += breaks.within ? piece->ragged_cost : 0;
            offer_with(sheet, layouts, stayed, breaks);
        }
        if (choices & MAY_BREAK || forced) {
            layout.column = breaks.indent = indent;
            layout.cost += forced ? 0 : piece->break_cost;
            offer_with(sheet, layouts, layout, breaks);
        }
    }
}

static Layouts solve_parts(const Sheet *sheet, const Piece *piece, int start, unsigned choices) {
    int indent = (int)min_i64(start + piece->hang, LINE_WIDTH);
    Layouts layouts = {{{.column = start}}, 1};
    for (int index = 0; index < piece->parts.count; index++) {
        Layouts longer = {0};
        for (int i = 0; i < layouts.count; i++)
            extend(sheet, piece, index, indent, choices, layouts.items[i], &longer);
        layouts = longer;
    }
    return layouts;
}

static Layouts solve(const Sheet *sheet, Piece *piece, int start) {
    if (!piece->parts.count)
        return (Layouts){{advance((Layout){.column = start}, sheet->words[piece->first].width)}, 1};
    for (const Solution *known = piece->solutions; known; known = known->other)
        if (known->start == start)
            return known->layouts;
    bool fills = piece->break_cost != NO_BREAK && !piece->all_or_none;
    Layouts layouts = solve_parts(sheet, piece, start, fills ? MAY_STAY | MAY_BREAK : MAY_STAY);
    if (piece->all_or_none) {
        Layouts broken = solve_parts(sheet, piece, start, MAY_BREAK);
        for (int i = 0; i < broken.count; i++)
            offer(&layouts, broken.items[i]);
    }
    piece->solutions =
        COPY_ARRAY(sheet->arena, Solution, (&(Solution){piece->solutions, start, layouts}), 1);
    return layouts;
}

static void apply(Word *words, const Breaks *breaks) {
    for (; breaks; breaks = breaks->earlier) {
        apply(words, breaks->within);
        if (breaks->indent != SAME_LINE)
            words[breaks->word].indent = breaks->indent;
    }
}

void layout_lines(Arena *arena, Word *words, int first, int end, int column) {
    ArenaMark mark = arena_mark(arena);
    Sheet sheet = {arena, words};
    apply(words, solve(&sheet, group(&sheet, first, end, 0), column).items[0].breaks);
    arena_rewind(arena, mark);
}
