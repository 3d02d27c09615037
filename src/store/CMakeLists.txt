tilewise_layer(store USES tilewise_space static::sqlite3)
