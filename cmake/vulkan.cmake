# The Vulkan device. It needs headers and glslang to build, and finds the loader at run time.
if(PGEXACT_VULKAN STREQUAL "off")
  return()
endif()
find_path(VULKAN_INCLUDE_DIR vulkan/vulkan_raii.hpp)
find_program(GLSLANG NAMES glslang glslangValidator)
if(VULKAN_INCLUDE_DIR AND GLSLANG)
  file(STRINGS ${VULKAN_INCLUDE_DIR}/vulkan/vulkan_core.h vulkan_1_3 REGEX "define VK_VERSION_1_3")
  execute_process(COMMAND ${GLSLANG} --version OUTPUT_VARIABLE glslang_banner)
  string(REGEX MATCH "Glslang Version: [0-9]+:([0-9]+)" glslang_release "${glslang_banner}")
  set(glslang_version ${CMAKE_MATCH_1})
endif()
if(NOT vulkan_1_3 OR NOT glslang_version GREATER_EQUAL 12)
  if(PGEXACT_VULKAN STREQUAL "on")
    message(FATAL_ERROR "The Vulkan device needs Vulkan-Hpp 1.3 and glslang 12, or later")
  endif()
  message(STATUS "Building without Vulkan, which needs Vulkan-Hpp 1.3 and glslang 12, or later")
  return()
endif()

set(generated ${CMAKE_BINARY_DIR}/generated)
join_sources(formulas codec/int8/formulas.h codec/short/formulas.h codec/l1/formulas.h
             codec/tokens/formulas.h device/vulkan/arguments.h)
file(CONFIGURE OUTPUT ${generated}/formulas.glsl CONTENT "@formulas@" @ONLY)

# A module that names the integer dot product is refused by a driver without it, so each shader is
# compiled twice. NAME.comp becomes the constant NAME_shader.
file(GLOB shaders CONFIGURE_DEPENDS src/device/vulkan/shaders/*.comp)
file(GLOB shader_includes CONFIGURE_DEPENDS src/device/vulkan/shaders/*.glsl)
set(constants "")
set(modules "")
foreach(shader ${shaders})
  cmake_path(GET shader STEM name)
  foreach(dot 0 1)
    set(module ${generated}/${name}_${dot}.spv.inc)
    add_custom_command(OUTPUT ${module}
      COMMAND ${GLSLANG} --quiet --target-env vulkan1.2 -x -I${generated} -DHAS_DOT_PRODUCT=${dot}
              -o ${module} ${shader}
      DEPENDS ${shader} ${shader_includes} ${generated}/formulas.glsl VERBATIM)
    list(APPEND modules ${module})
    string(APPEND constants "constexpr uint32_t ${name}_${dot}[] = {\n#include \"${module}\"\n};\n")
  endforeach()
  string(APPEND constants "constexpr Shader ${name}_shader{${name}_0, ${name}_1};\n")
endforeach()
file(CONFIGURE OUTPUT ${generated}/vulkan_shaders.inc CONTENT "@constants@" @ONLY)

add_folders(pgexact_vulkan device/vulkan)
target_sources(pgexact_vulkan PRIVATE ${modules})
target_include_directories(pgexact_vulkan SYSTEM PRIVATE ${VULKAN_INCLUDE_DIR} ${generated})
target_compile_definitions(pgexact_vulkan PRIVATE VK_NO_PROTOTYPES INTERFACE PGEXACT_WITH_VULKAN)
target_link_libraries(pgexact_vulkan PUBLIC pgexact_core PRIVATE ${CMAKE_DL_LIBS})
target_link_libraries(pgexact_worker PUBLIC pgexact_vulkan)
