set(generated vigil.1 vigil-report.1 vigil-ctl.1 vigil.bash)
add_custom_command(OUTPUT ${generated}
                   COMMAND ${CMAKE_COMMAND} -DVIGIL=$<TARGET_FILE:vigil> -DPROJECT_VERSION=${PROJECT_VERSION}
                           -P ${CMAKE_CURRENT_SOURCE_DIR}/generate.cmake
                   DEPENDS vigil vigil-engine generate.cmake vigil.1.in vigil-report.1.in vigil-ctl.1.in
                   COMMENT "Generating the manual pages and the completion script" VERBATIM)
add_custom_target(manuals ALL DEPENDS ${generated})

# The names under which callers of Valgrind find vigil: in the build tree, and as they are installed.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/compat)
function(add_aliases program)
    foreach(alias IN LISTS ARGN)
        file(CREATE_LINK ../bin/${program} ${PROJECT_BINARY_DIR}/compat/${alias} SYMBOLIC)
        file(CREATE_LINK ../../../bin/${program} ${CMAKE_CURRENT_BINARY_DIR}/${alias} SYMBOLIC)
        install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${alias} DESTINATION lib/vigil/compat)
    endforeach()
endfunction()

# Whatever the installer's umask, other users must be able to run it.
set(CMAKE_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE
    WORLD_READ WORLD_EXECUTE)
install(TARGETS vigil vigil-report vigil-ctl DESTINATION bin)
install(TARGETS vigil-engine DESTINATION lib/vigil)
add_aliases(vigil valgrind)
add_aliases(vigil-report ms_print callgrind_annotate)
add_aliases(vigil-ctl vgdb callgrind_control)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/vigil.1 ${CMAKE_CURRENT_BINARY_DIR}/vigil-report.1
              ${CMAKE_CURRENT_BINARY_DIR}/vigil-ctl.1 DESTINATION share/man/man1)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/vigil.bash DESTINATION share/bash-completion/completions RENAME vigil)
install(FILES ../include/vigil.h DESTINATION include)
install(DIRECTORY ../docs/ DESTINATION share/doc/vigil)
install(FILES ../CHANGELOG.md DESTINATION share/doc/vigil)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The vigil project")
set(CPACK_PACKAGE_DESCRIPTION "vigil finds invalid accesses, bad frees, undefined values and leaks.
It takes Valgrind's options and suppression files, and writes its reports.")
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS ${CMAKE_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS})
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS libdebuginfod1)
set(CPACK_OUTPUT_CONFIG_FILE ${PROJECT_BINARY_DIR}/CPackConfig.cmake)
include(CPack)
