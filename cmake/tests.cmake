# Test programs, built on request.
add_executable(faulty_worker EXCLUDE_FROM_ALL test/faults/faulty_worker.cc)
target_link_libraries(faulty_worker PRIVATE pgexact_worker)

foreach(name messages pages)
  add_executable(fuzz_${name} EXCLUDE_FROM_ALL test/fuzz/${name}.cc)
  target_link_libraries(fuzz_${name} PRIVATE pgexact_worker -fsanitize=fuzzer)
endforeach()

# Catch2 2 and 3 both work.
find_package(Catch2 QUIET)
if(NOT Catch2_FOUND)
  return()
endif()
file(GLOB sources CONFIGURE_DEPENDS test/unit/*.cc)
add_executable(unit_tests EXCLUDE_FROM_ALL ${sources})
target_compile_options(unit_tests PRIVATE -O1)
target_compile_definitions(unit_tests PRIVATE PGEXACT_CATCH2_MAJOR=${Catch2_VERSION_MAJOR})
if(Catch2_VERSION VERSION_LESS 3)
  target_link_libraries(unit_tests PRIVATE pgexact_worker Catch2::Catch2)
  set_source_files_properties(test/unit/main.cc PROPERTIES COMPILE_OPTIONS -O0)
else()
  target_link_libraries(unit_tests PRIVATE pgexact_worker Catch2::Catch2WithMain)
endif()
