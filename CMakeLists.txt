# Compiles all the C++. The Makefile drives this, and PGXS links and installs the library.
cmake_minimum_required(VERSION 3.22)
project(pgexact LANGUAGES CXX)

set(PG_CONFIG "" CACHE FILEPATH "pg_config of the server; without it, no extension is built")
set(PGEXACT_CUDA "auto" CACHE STRING "Build the CUDA device: auto, on or off")
set(PGEXACT_OPENCL "auto" CACHE STRING "Build the OpenCL device: auto, on or off")
set(PGEXACT_SANITIZE "" CACHE STRING "Sanitizers, as -fsanitize takes them")
option(PGEXACT_WERROR "Treat warnings as errors" OFF)
option(PGEXACT_UNITY "Compile each folder's sources together" ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Contraction would change the last bit from one target to the next. The code fuses where it means to.
set(cxx_options -Wall -Wextra -Wshadow -ffp-contract=off -fno-math-errno -fno-strict-aliasing
                -fno-semantic-interposition)
if(PGEXACT_WERROR)
  list(APPEND cxx_options -Werror)
endif()
if(PGEXACT_SANITIZE)
  list(APPEND cxx_options -g -fsanitize=${PGEXACT_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${PGEXACT_SANITIZE})
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${cxx_options}>")
include_directories(src)

# Most of a small file's compile time goes to its headers, so a folder is compiled as one unit. Names
# in anonymous namespaces must therefore differ within a folder.
function(compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${PGEXACT_UNITY} UNITY_BUILD_MODE GROUP)
  foreach(source ${ARGN})
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

find_package(Threads REQUIRED)
find_path(HIGHWAY_INCLUDE_DIR hwy/highway.h REQUIRED)
find_library(HIGHWAY_LIBRARY hwy REQUIRED)
find_path(BOOST_INCLUDE_DIR boost/interprocess/mapped_region.hpp REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS src/simd/*.cc)
add_library(pgexact_simd STATIC ${sources})
target_include_directories(pgexact_simd SYSTEM PRIVATE ${HIGHWAY_INCLUDE_DIR})
target_link_libraries(pgexact_simd PRIVATE ${HIGHWAY_LIBRARY})
# The kernels keep vectors in arrays, which Arm's scalable vectors do not allow; NEON serves there.
target_compile_definitions(pgexact_simd
  PRIVATE "HWY_DISABLED_TARGETS=(HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")

file(GLOB sources CONFIGURE_DEPENDS src/core/*.cc)
add_library(pgexact_core STATIC ${sources})
compile_by_folder(pgexact_core ${sources})
target_link_libraries(pgexact_core PUBLIC pgexact_simd Threads::Threads)

file(GLOB sources CONFIGURE_DEPENDS src/ipc/*.cc)
add_library(pgexact_ipc STATIC ${sources})
compile_by_folder(pgexact_ipc ${sources})
target_include_directories(pgexact_ipc SYSTEM PRIVATE ${BOOST_INCLUDE_DIR})
target_link_libraries(pgexact_ipc PUBLIC pgexact_core)

file(GLOB sources CONFIGURE_DEPENDS src/worker/*.cc)
list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
add_library(pgexact_worker STATIC ${sources})
compile_by_folder(pgexact_worker ${sources})
target_link_libraries(pgexact_worker PUBLIC pgexact_ipc)
include(cmake/cuda.cmake)
include(cmake/opencl.cmake)

add_executable(pgexact-worker src/worker/main.cc)
target_link_libraries(pgexact-worker PRIVATE pgexact_worker)

foreach(name pass_bench join_bench)
  add_executable(${name} EXCLUDE_FROM_ALL bench/${name}.cc)
  target_link_libraries(${name} PRIVATE pgexact_worker)
endforeach()

if(PG_CONFIG)
  include(cmake/extension.cmake)
endif()
include(cmake/tests.cmake)
