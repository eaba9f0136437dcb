# The OpenCL device. It needs only headers to build, and finds the loader at run time.
if(PGEXACT_OPENCL STREQUAL "off")
  return()
endif()
find_path(OPENCL_INCLUDE_DIR CL/cl.h)
if(NOT OPENCL_INCLUDE_DIR)
  if(PGEXACT_OPENCL STREQUAL "on")
    message(FATAL_ERROR "The OpenCL device needs CL/cl.h")
  endif()
  message(STATUS "Building without OpenCL, which needs CL/cl.h")
  return()
endif()

# The program that the driver compiles: the formulas that every device shares, then the kernels.
join_sources(kernels util/portable.h search/candidate.h search/sieve_formulas.h
             codec/int8/formulas.h codec/short/formulas.h codec/tokens/formulas.h
             device/opencl/launch.cl device/opencl/join_kernels.cl device/opencl/scan_kernels.cl
             device/opencl/short_kernels.cl device/opencl/document_kernels.cl)
file(CONFIGURE OUTPUT generated/opencl_kernels.inc CONTENT "R\"cl(@kernels@)cl\"\n" @ONLY)

add_folders(pgexact_opencl device/opencl)
target_include_directories(pgexact_opencl SYSTEM
  PRIVATE ${OPENCL_INCLUDE_DIR} ${CMAKE_BINARY_DIR}/generated)
target_link_libraries(pgexact_opencl PUBLIC pgexact_core PRIVATE ${CMAKE_DL_LIBS})
target_link_libraries(pgexact_worker PUBLIC pgexact_opencl)
target_compile_definitions(pgexact_worker PRIVATE PGEXACT_WITH_OPENCL)
