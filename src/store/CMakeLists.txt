tilewise_layer(store USES tilewise_space static::SQLiteCpp)
target_include_directories(tilewise_store SYSTEM PRIVATE ${DATE_INCLUDE_DIR})
