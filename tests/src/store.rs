//! Moves a store to other folders, whatever its format.

use rusqlite::Connection;

/// Replaces a text wherever it stands in any table.
pub fn replace_in_store(store: &Connection, old: &str, new: &str) {
    let sql = "SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c
        WHERE t.type = 'table' AND c.type = 'TEXT'";
    let mut query = store.prepare(sql).unwrap();
    let columns = query.query_map([], |row| Ok((row.get(0)?, row.get(1)?))).unwrap();
    for (table, column) in columns.collect::<Result<Vec<(String, String)>, _>>().unwrap() {
        store.execute(&format!("UPDATE {table} SET {column} = replace({column}, ?, ?)"), [old, new]).unwrap();
    }
}
