tilewise_layer(device USES tilewise_base)
tilewise_embed(tilewise_device FUNCTION device_files ROOT ${PROJECT_SOURCE_DIR}/devices GLOB *.json)
