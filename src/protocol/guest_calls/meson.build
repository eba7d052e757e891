protocol_sources += files(
)
