tilewise_layer(base USES tilewise_fmt nlohmann_json::nlohmann_json static::xxhash static::z
               Threads::Threads ${CMAKE_DL_LIBS})
