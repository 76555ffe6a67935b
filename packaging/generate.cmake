# Writes the manual pages and the completion script into the current folder, from the options table of VIGIL.
function(ask format answer)
    execute_process(COMMAND ${VIGIL} --command-line-only=yes --help=${format}
                    OUTPUT_VARIABLE output OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
    set(${answer} "${output}" PARENT_SCOPE)
endfunction()

ask(man options)
foreach(page vigil.1 vigil-report.1 vigil-ctl.1)
    configure_file(${CMAKE_CURRENT_LIST_DIR}/${page}.in ${page} @ONLY)
    file(TOUCH ${page})
endforeach()

ask(bash completion)
file(WRITE vigil.bash "${completion}\n")
