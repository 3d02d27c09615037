tilewise_layer(report USES tilewise_doe tilewise_learn)
tilewise_embed(tilewise_report FUNCTION page_styles ROOT ${CMAKE_CURRENT_SOURCE_DIR} GLOB page.css)
