// The checker's verdicts. Each holds for one hash of one rule, and one version of the checker.
#include "store/rules.h"
#include "store/schema.h"
#include "store/sql.h"

Status store_read_verdicts(Store *store, const char *checker, StoredVerdict *verdicts, int count,
                           Error *error) {
    sql_begin(store, SQL_READ);
    sqlite3_stmt *find = sql_prepare(store, "select verdict, detail, seconds from stored_check"
                                            " where rule = ? and hash = ? and checker = ?"
                                            " order by " VERDICT_ORDER " limit 1");
    for (int i = 0; i < count; i++) {
        const Rule *rule = verdicts[i].rule;
        if (SQL_RUN(store, find, sql_text(rule->name), sql_text(rule->hash), sql_text(checker)))
            verdicts[i] =
                (StoredVerdict){rule, sql_column_text(store, find, 0),
                                sql_column_text(store, find, 1), sqlite3_column_double(find, 2)};
    }
    return sql_end(store, error);
}

Status store_record_verdicts(Store *store, const char *checker, const StoredVerdict *verdicts,
                             int count, Error *error) {
    sql_begin(store, SQL_WRITE);
    sqlite3_stmt *insert = sql_prepare(
        store,
        "insert into stored_check (rule, hash, checker, verdict, detail, seconds, checked_at)"
        " values (?, ?, ?, ?, ?, ?, strftime('%Y-%m-%d %H:%M:%f', 'now'))");
    for (int i = 0; i < count; i++) {
        const StoredVerdict *next = &verdicts[i];
        SQL_RUN(store, insert, sql_text(next->rule->name), sql_text(next->rule->hash),
                sql_text(checker), sql_text(next->verdict), sql_text(next->detail),
                sql_real(next->seconds));
    }
    store_set_checker(store, checker);
    return sql_end(store, error);
}
