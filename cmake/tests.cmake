# The unit tests, built on request. Catch2 2 and 3 both work.
find_package(Catch2 QUIET)
if(NOT Catch2_FOUND)
  return()
endif()
file(GLOB sources CONFIGURE_DEPENDS test/unit/*.cc)
add_executable(unit_tests EXCLUDE_FROM_ALL ${sources})
target_link_libraries(unit_tests PRIVATE pgexact_worker Catch2::Catch2WithMain)
