cmake_minimum_required(VERSION 3.22)
project(vigil VERSION 0.1.0 LANGUAGES C ASM
        DESCRIPTION "Fast memory checker for unmodified x86-64 Linux programs")

option(BUILD_TESTING "Build the tests" ON)

set(CMAKE_C_STANDARD 17)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g")
add_compile_options(-Wall -Wextra -Wshadow -fno-strict-aliasing -fPIE -ffunction-sections)
# The same code on every distribution, whatever hardening its compiler adds unasked.
add_compile_options(-U_FORTIFY_SOURCE -fno-stack-protector -fcf-protection=none)
# A newer compiler's new warnings must not stop a user's build.
if(CMAKE_C_COMPILER_ID STREQUAL GNU AND CMAKE_C_COMPILER_VERSION VERSION_LESS 13)
    add_compile_options(-Werror)
endif()
add_compile_definitions(_GNU_SOURCE VIGIL_VERSION="${PROJECT_VERSION}")
add_link_options(LINKER:--gc-sections)
include_directories(src)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} src/*.c src/*.S)
list(FILTER core_sources EXCLUDE REGEX "^src/cli/|/agent/")
add_library(core STATIC ${core_sources})
# Translated code calls these with the guest's vector registers live.
file(GLOB_RECURSE light_sources CONFIGURE_DEPENDS src/light_*.c)
set_source_files_properties(${light_sources} PROPERTIES COMPILE_OPTIONS "-O2;-mgeneral-regs-only;-ffreestanding")
# Every shared library adds to the start-up of every run, so those that come as archives are linked in.
# The archives of elfutils 0.192, which Debian 13 has, lack some of their own functions.
find_file(ELFUTILS_VERSION_HEADER elfutils/version.h REQUIRED)
file(STRINGS ${ELFUTILS_VERSION_HEADER} incomplete_archives REGEX "define _ELFUTILS_VERSION.192")
if(incomplete_archives)
    set(elfutils dw elf z lzma)
else()
    set(elfutils libdw.a libelf.a libz.a liblzma.a libbz2.a libzstd.a)
endif()
target_link_libraries(core PUBLIC Zydis libiberty.a libdeflate.a ${elfutils})

# Each src/runtimes/NAME/agent/ is a freestanding library, which NAME.c beside it builds into the engine.
file(GLOB agent_folders CONFIGURE_DEPENDS src/runtimes/*/agent)
set(agent_directory ${PROJECT_BINARY_DIR}/agents)
foreach(folder ${agent_folders})
    cmake_path(GET folder PARENT_PATH runtime)
    cmake_path(GET runtime FILENAME name)
    file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.c)
    add_library(agent-${name} MODULE ${sources})
    target_compile_options(agent-${name} PRIVATE -ffreestanding -fPIC -fno-plt -fvisibility=hidden)
    target_link_options(agent-${name} PRIVATE -nostdlib -s LINKER:-z,separate-code,-z,max-page-size=4096)
    set_target_properties(agent-${name} PROPERTIES PREFIX "" OUTPUT_NAME ${name}
                          LIBRARY_OUTPUT_DIRECTORY ${agent_directory})
    add_dependencies(core agent-${name})
    set_source_files_properties(${runtime}/${name}.c PROPERTIES OBJECT_DEPENDS ${agent_directory}/${name}.so
                                COMPILE_DEFINITIONS AGENT_DIRECTORY="${agent_directory}")
endforeach()

# The build tree is laid out like an installed one: the launcher finds the engine by a relative path.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_executable(vigil src/cli/launcher.c)
target_link_options(vigil PRIVATE -static)

add_executable(vigil-engine src/cli/engine.c)
target_link_libraries(vigil-engine PRIVATE core)
target_link_options(vigil-engine PRIVATE -pie LINKER:-z,now,-z,noexecstack,--as-needed)
set_target_properties(vigil-engine PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/vigil)

file(GLOB report_sources CONFIGURE_DEPENDS src/cli/report/*.c)
add_executable(vigil-report ${report_sources} src/base/map.c src/base/text.c src/base/util.c
               src/report/escape.c src/report/json.c)
target_link_libraries(vigil-report PRIVATE expat json-c)
# The page's scripts and styles are assembled into the program.
set(CHART_LIBRARY /usr/share/javascript/dygraphs CACHE PATH "The folder that holds dygraph.min.js")
set(page_folder ${PROJECT_SOURCE_DIR}/src/cli/report/page)
file(GLOB page_files CONFIGURE_DEPENDS ${page_folder}/*)
set_source_files_properties(src/cli/report/write_html.c PROPERTIES OBJECT_DEPENDS "${page_files}"
                            COMPILE_DEFINITIONS "CHART_LIBRARY=\"${CHART_LIBRARY}\";PAGE_FOLDER=\"${page_folder}\"")
# Recent versions of Expat deprecate a function whose successor older ones lack.
set_source_files_properties(src/cli/report/read_xml.c PROPERTIES COMPILE_OPTIONS -Wno-deprecated-declarations)

file(GLOB control_sources CONFIGURE_DEPENDS src/cli/ctl/*.c)
add_executable(vigil-ctl ${control_sources} src/base/text.c src/base/util.c src/gdb/packets.c)

add_subdirectory(packaging)

# All that gets installed. It needs none of the tests' packages.
add_custom_target(product)
add_dependencies(product vigil vigil-engine vigil-report vigil-ctl manuals)

if(BUILD_TESTING)
    enable_testing()
    add_subdirectory(tests)
endif()
