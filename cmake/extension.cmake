# The only targets that can see PostgreSQL's headers.
execute_process(COMMAND ${PG_CONFIG} --includedir-server OUTPUT_VARIABLE server_headers
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)

# conda-forge's c.h includes xlocale.h, which glibc no longer has.
file(CONFIGURE OUTPUT compat/xlocale.h CONTENT "#include <locale.h>\n")

add_folders(pgexact_extension extension)
target_include_directories(pgexact_extension SYSTEM
  PRIVATE ${server_headers} ${CMAKE_BINARY_DIR}/compat)
target_compile_options(pgexact_extension PRIVATE -fwrapv)
target_link_libraries(pgexact_extension PRIVATE pgexact_core)

# A stand-in for another extension's planner hook, which the tests load.
add_library(other_extension MODULE EXCLUDE_FROM_ALL test/faults/other_extension.cc)
set_target_properties(other_extension PROPERTIES PREFIX "")
target_include_directories(other_extension SYSTEM
  PRIVATE ${server_headers} ${CMAKE_BINARY_DIR}/compat)

# What PGXS links. Nothing refers to the SQL functions, so their archive is taken whole.
file(GENERATE OUTPUT link.flags CONTENT "-Wl,--whole-archive \
\"$<TARGET_FILE:pgexact_extension>\" -Wl,--no-whole-archive \
\"$<TARGET_FILE:pgexact_core>\" \"${HIGHWAY_LIBRARY}\"\n")
