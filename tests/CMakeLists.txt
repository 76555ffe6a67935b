set(vigil ${PROJECT_BINARY_DIR}/bin/vigil)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# unit/NAME.c is the cmocka program unit-NAME.
file(GLOB unit_tests CONFIGURE_DEPENDS unit/*.c)
foreach(source IN LISTS unit_tests)
    cmake_path(GET source STEM name)
    add_executable(unit-${name} ${source})
    target_link_libraries(unit-${name} PRIVATE core cmocka)
    add_test(NAME unit-${name} COMMAND unit-${name})
    set_tests_properties(unit-${name} PROPERTIES TIMEOUT 120)
endforeach()

function(add_cases folder mode)
    add_test(NAME cases-${folder}-${mode}
             COMMAND python3 cases/run --tool-cmd "'${vigil}'" ${ARGN} cases/${folder}
             WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
    set_tests_properties(cases-${folder}-${mode} PROPERTIES TIMEOUT 900 PROCESSORS 2)
endfunction()

foreach(folder bugs clean transparency)
    add_cases(${folder} memcheck)
    add_cases(${folder} tracked --flag=--force-tracked=yes)
endforeach()
# A program with a real error has no right behaviour to compare a bare run with.
foreach(folder clean transparency)
    add_cases(${folder} none --tool none)
endforeach()

# cli/test_NAME.py is the test cli-NAME.
file(GLOB cli_tests CONFIGURE_DEPENDS cli/test_*.py)
foreach(source IN LISTS cli_tests)
    cmake_path(GET source STEM module)
    string(REGEX REPLACE "^test_" "cli-" name ${module})
    add_test(NAME ${name} COMMAND python3 -B -m unittest ${module}
             WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/cli)
    set_tests_properties(${name} PROPERTIES TIMEOUT 900 ENVIRONMENT VIGIL_BUILD=${PROJECT_BINARY_DIR})
endforeach()

# fuzz/run builds these itself. Listing them lets the linter compile them.
file(GLOB fuzz_harnesses CONFIGURE_DEPENDS fuzz/*.c)
add_library(fuzz-harnesses OBJECT EXCLUDE_FROM_ALL ${fuzz_harnesses})
