# Compiles all the C++. The Makefile drives this, and PGXS links and installs the library.
cmake_minimum_required(VERSION 3.22)
project(pgexact LANGUAGES CXX)

set(PG_CONFIG "" CACHE FILEPATH "pg_config of the server; without it, no extension is built")
set(PGEXACT_CUDA "auto" CACHE STRING "Build the CUDA device: auto, on or off")
set(PGEXACT_VULKAN "auto" CACHE STRING "Build the Vulkan device: auto, on or off")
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
  list(APPEND cxx_options -g1 -fsanitize=${PGEXACT_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${PGEXACT_SANITIZE})
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${cxx_options}>")
include_directories(src)

# Most of a small file's compile time goes to its headers, so a folder is compiled as one unit. Names
# in anonymous namespaces must therefore differ within a folder. Highway includes a kernel's file
# once for each instruction set, so those files are compiled alone, as CUDA's are.
function(compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${PGEXACT_UNITY} UNITY_BUILD_MODE GROUP)
  list(FILTER ARGN EXCLUDE REGEX "/simd/|_kernel\\.cc$|\\.cu$")
  foreach(source ${ARGN})
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder OUTPUT_VARIABLE group)
    string(MAKE_C_IDENTIFIER ${group} group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# A static library of every source under these folders of src, so that a new file needs no entry.
function(add_folders target)
  list(TRANSFORM ARGN REPLACE ".+" "src/\\0/*.cc" OUTPUT_VARIABLE cxx_patterns)
  list(TRANSFORM ARGN REPLACE ".+" "src/\\0/*.cu" OUTPUT_VARIABLE cuda_patterns)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${cxx_patterns} ${cuda_patterns})
  list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
  add_library(${target} STATIC ${sources})
  compile_by_folder(${target} ${sources})
endfunction()

# Sets `variable` to these files of src as one text, for a GPU's compiler.
function(join_sources variable)
  set(joined "")
  foreach(part ${ARGN})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS src/${part})
    file(READ src/${part} text)
    string(REGEX REPLACE "#pragma once|#include \"[^\"]+\"" "" text "${text}")
    string(APPEND joined "${text}")
  endforeach()
  set(${variable} "${joined}" PARENT_SCOPE)
endfunction()

find_package(Threads REQUIRED)
find_path(HIGHWAY_INCLUDE_DIR hwy/highway.h REQUIRED)
find_library(HIGHWAY_LIBRARY hwy REQUIRED)
find_path(BOOST_INCLUDE_DIR boost/interprocess/mapped_region.hpp REQUIRED)

# What the backend and the worker share. It links no GPU library.
add_folders(pgexact_core util simd vector search codec graph format device/cpu device/short device/gpu
            jobs cost ipc)
target_include_directories(pgexact_core SYSTEM PRIVATE ${HIGHWAY_INCLUDE_DIR} ${BOOST_INCLUDE_DIR})
target_link_libraries(pgexact_core PUBLIC Threads::Threads PRIVATE ${HIGHWAY_LIBRARY})
# The kernels keep vectors in arrays, so SVE needs one known width. It is 256 bits, since at 128 SVE
# is no wider than NEON. Only GCC takes that width without assuming that every CPU has SVE.
set(unused_targets "HWY_SVE|HWY_SVE2|HWY_SVE2_128")
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64 AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  target_compile_options(pgexact_core PRIVATE -msve-vector-bits=256)
else()
  string(APPEND unused_targets "|HWY_SVE_256")
endif()
target_compile_definitions(pgexact_core PRIVATE "HWY_DISABLED_TARGETS=(${unused_targets})")

add_folders(pgexact_worker worker)
target_link_libraries(pgexact_worker PUBLIC pgexact_core)
include(cmake/cuda.cmake)
include(cmake/vulkan.cmake)
include(cmake/opencl.cmake)

add_executable(pgexact-worker src/worker/main.cc)
target_link_libraries(pgexact-worker PRIVATE pgexact_worker)

foreach(name pass_bench short_bench scale_bench join_bench)
  add_executable(${name} EXCLUDE_FROM_ALL bench/${name}.cc)
  target_link_libraries(${name} PRIVATE pgexact_worker)
endforeach()

if(PG_CONFIG)
  include(cmake/extension.cmake)
endif()
include(cmake/tests.cmake)
