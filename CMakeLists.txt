# Each kernel is translated to C++ once, and compiled into one extension for each CPU level.
cmake_minimum_required(VERSION 3.26)

# The kernels are written with GCC's vector extensions.
string(CONCAT COMPILERS
  "cann_ops needs GCC 12 or Clang 14, or later; on macOS, that of Xcode 14 or later. On Windows "
  "it needs MinGW-w64's GCC with POSIX threads: put its g++ on PATH, or name it in the "
  "environment variable CXX. Visual C++ cannot build it.")
message(STATUS "${COMPILERS}")  # in case project() finds no compiler at all
project(cann_ops LANGUAGES CXX)
set(OLDEST_GNU 12)
if(NOT WIN32)
  set(OLDEST_Clang 14)
  set(OLDEST_AppleClang 14)
endif()
if(NOT CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL "${OLDEST_${CMAKE_CXX_COMPILER_ID}}"
   OR NOT DEFINED OLDEST_${CMAKE_CXX_COMPILER_ID})
  message(FATAL_ERROR "${CMAKE_CXX_COMPILER} (${CMAKE_CXX_COMPILER_ID} "
                      "${CMAKE_CXX_COMPILER_VERSION}) is not supported. ${COMPILERS}")
endif()

option(CANN_OPS_OPENMP "Run kernels on several threads" ON)
set(CANN_OPS_LEVELS portable avx2 avx512 CACHE STRING "The CPU levels to build, as a list")
set(CANN_OPS_PORTABLE_BYTES 16 CACHE STRING "Vector width of the portable level: 16, 32 or 64")

if(SKBUILD AND NOT SKBUILD_SABI_COMPONENT)  # free-threaded Python has no limited API
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module NumPy)
else()
  find_package(Python REQUIRED COMPONENTS Interpreter Development.SABIModule NumPy)
  set(LIMITED_API USE_SABI 3.11)
endif()
find_package(Threads REQUIRED)

include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ cstddef TARGETS_X86_64)

if(MINGW)
  # GCC spills wide vectors with aligned moves, to a stack that Windows aligns to only 16 bytes.
  add_compile_options(-Wa,-muse-unaligned-vector-move)
  add_compile_definitions(MS_WIN64)  # Python's headers define it only for Visual C++.
  add_link_options(-static)  # so that the wheel needs none of MinGW's DLLs
endif()

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)  # so that levels never share an inline function
set(CORE ${PROJECT_SOURCE_DIR}/src/cann_ops/_core)
file(GLOB KERNELS CONFIGURE_DEPENDS ${CORE}/kernels/*.pyx)

# Collecting garbage would take an eighth of Cython's time.
string(JOIN "$<SEMICOLON>" RUN_CYTHON
  "import gc, runpy" "gc.disable()" "runpy.run_module('cython', run_name='__main__')")

# `package` includes its trailing dot.
function(translate path package)
  cmake_path(GET path STEM name)
  add_custom_command(
    OUTPUT ${name}.cpp
    COMMAND Python::Interpreter -c "${RUN_CYTHON}" --cplus -3 --depfile --no-docstrings
            -X cdivision=True,wraparound=False,binding=False,auto_pickle=False
            -X freethreading_compatible=True,emit_code_comments=False
            -I ${CORE} -I ${PROJECT_SOURCE_DIR}/src --module-name ${package}${name}
            ${path} -o ${name}.cpp
    DEPENDS ${path}
    DEPFILE ${name}.cpp.dep
    VERBATIM)
  add_custom_target(${name}_source DEPENDS ${name}.cpp)
endfunction()

function(add_extension path folder vector_bytes)
  cmake_path(GET path STEM name)
  string(MAKE_C_IDENTIFIER ${folder}_${name} target)
  python_add_library(${target} MODULE ${LIMITED_API} WITH_SOABI ${name}.cpp)
  add_dependencies(${target} ${name}_source)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${folder}
                                             DEFINE_SYMBOL "")
  target_include_directories(${target} PRIVATE ${CORE} ${Python_NumPy_INCLUDE_DIRS})
  target_compile_definitions(${target} PRIVATE
    CANN_OPS_VECTOR_BYTES=${vector_bytes}
    NPY_NO_DEPRECATED_API=NPY_2_0_API_VERSION
    NPY_TARGET_VERSION=NPY_2_0_API_VERSION)
  target_compile_options(${target} PRIVATE ${ARGN}
    -ffp-contract=off  # only an explicit fma() is fused
    -fno-strict-aliasing  # a tile's rows hold floats or doubles
    -Wno-psabi
    "$<$<CXX_COMPILER_ID:GNU>:--param=max-completely-peeled-insns=2000;-fno-tree-vectorize>")
  install(TARGETS ${target} DESTINATION cann_ops/${folder})
  return(PROPAGATE target)
endfunction()

# A CPU level is a package of all the kernels. Further arguments are its compiler flags.
function(add_level level vector_bytes)
  if(NOT level IN_LIST CANN_OPS_LEVELS)
    return()
  endif()
  foreach(kernel IN LISTS KERNELS)
    add_extension(${kernel} _core/${level} ${vector_bytes} ${ARGN})
    # Kernels rely on inlining to turn their constant arguments into specialised loops.
    # It is only for speed, and under the sanitizers it would take many minutes to compile.
    target_compile_definitions(${target} PRIVATE
      "$<$<CONFIG:Release>:CYTHON_INLINE=inline __attribute__((always_inline))>")
    if(first)
      target_precompile_headers(${target} REUSE_FROM ${first})
    else()
      target_precompile_headers(${target} PRIVATE ${CORE}/simd/level.h)
      set(first ${target})
    endif()
  endforeach()
  file(CONFIGURE OUTPUT _core/${level}/__init__.py CONTENT "")
  install(FILES ${PROJECT_BINARY_DIR}/_core/${level}/__init__.py DESTINATION cann_ops/_core/${level})
endfunction()

# Every module that is not a kernel is compiled once, for any CPU.
foreach(module _core/plan/planner _core/plan/splines _core/plan/exact _core/plan/observer
               _core/plan/positions _inputs/checks _inputs/resize_checks _inputs/warp_checks
               _core/runtime/dispatch _core/runtime/machine _core/runtime/routines
               _core/runtime/team _core/arrays _switch/backends/tables)
  cmake_path(GET module PARENT_PATH folder)
  string(REPLACE / . package cann_ops/${folder}/)
  translate(${PROJECT_SOURCE_DIR}/src/cann_ops/${module}.pyx ${package})
  add_extension(${module}.pyx ${folder} 16 $<$<CONFIG:Release>:-O2>)
endforeach()
target_link_libraries(_core_runtime_team PRIVATE Threads::Threads)
if(CANN_OPS_OPENMP)
  # Only the compiler's part of OpenMP is used. The runtime is ours: see runtime/openmp/omp.h.
  target_include_directories(_core_runtime_team PRIVATE ${CORE}/runtime/openmp)
  # Apple's driver refuses -fopenmp, though its compiler has it. Every Clang is asked in Apple's way.
  target_compile_options(_core_runtime_team PRIVATE
    "$<IF:$<CXX_COMPILER_ID:GNU>,-fopenmp,SHELL:-Xclang -fopenmp>")
endif()
add_library(gomp_cann_ops MODULE ${CORE}/runtime/thread_count.cpp)
install(TARGETS gomp_cann_ops DESTINATION cann_ops/_core/runtime)

foreach(path IN LISTS KERNELS)
  translate(${path} kernels.)
endforeach()
add_level(portable ${CANN_OPS_PORTABLE_BYTES})
if(TARGETS_X86_64)
  add_level(avx2 32 -mavx2 -mfma -mf16c)
  add_level(avx512 64 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mf16c)
endif()
