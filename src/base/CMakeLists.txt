tilewise_layer(base USES tilewise_fmt static::utf8proc static::xxhash static::z Threads::Threads
               ${CMAKE_DL_LIBS})
target_include_directories(tilewise_base SYSTEM PRIVATE ${RAPIDJSON_COPY})
