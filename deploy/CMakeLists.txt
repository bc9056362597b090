# What `cmake --install` installs, and the Debian packages that CPack makes of it.
set(programs wheelfarm wheelfarm-coordinator wheelfarm-worker)
install(TARGETS ${programs} wheelfarm-step-runner DESTINATION bin COMPONENT programs)
install(FILES completion.bash DESTINATION share/bash-completion/completions RENAME wheelfarm COMPONENT programs)
install(FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/CHANGELOG.md DESTINATION share/doc/wheelfarm
        COMPONENT programs)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs config DESTINATION share/doc/wheelfarm COMPONENT programs
        PATTERN make_commands.py EXCLUDE)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/proto/wheelfarm/v1 DESTINATION share/wheelfarm/proto/wheelfarm COMPONENT programs)

find_program(HELP2MAN help2man)
if(HELP2MAN AND NOT WHEELFARM_SANITIZE)
  add_custom_command(OUTPUT man1/wheelfarm.1
                     COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/man_pages.sh ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} man1
                     DEPENDS ${programs} man_pages.sh VERBATIM)
  add_custom_target(man-pages ALL DEPENDS man1/wheelfarm.1)
  install(DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/man1 DESTINATION share/man COMPONENT programs)
else()
  message(STATUS "No man pages will be made; they need help2man")
endif()

foreach(role coordinator worker)
  set(service wheelfarm-${role})
  string(TOUPPER ${role} ROLE)
  install(FILES systemd/${service}.service DESTINATION lib/systemd/system COMPONENT ${role})
  install(FILES systemd/${service}.conf DESTINATION lib/sysusers.d COMPONENT ${role})
  file(CREATE_LINK wheelfarm ${CMAKE_CURRENT_BINARY_DIR}/${service} SYMBOLIC)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${service} DESTINATION share/bash-completion/completions COMPONENT programs)
  # Only a package writes to /etc, since dpkg keeps what an administrator has changed there.
  install(FILES config/${role}.toml DESTINATION /etc/wheelfarm COMPONENT ${role} EXCLUDE_FROM_ALL)
  install(FILES config/${service} DESTINATION /etc/default COMPONENT ${role} EXCLUDE_FROM_ALL)

  foreach(name conffiles postinst postrm prerm)
    configure_file(debian/${name} ${role}/${name} @ONLY)
    list(APPEND CPACK_DEBIAN_${ROLE}_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_BINARY_DIR}/${role}/${name})
  endforeach()
  set(CPACK_DEBIAN_${ROLE}_PACKAGE_NAME ${service})
  set(CPACK_DEBIAN_${ROLE}_PACKAGE_DEPENDS "wheelfarm (= ${PROJECT_VERSION}), systemd-standalone-sysusers | systemd-sysusers")
  set(CPACK_DEBIAN_${ROLE}_DESCRIPTION "This package runs the ${role} as a service, with a user of its own.")
endforeach()

execute_process(COMMAND bash -c [[source packages.sh && IFS=, && printf %s "${WORKER_PACKAGES[*]}"]]
                WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} OUTPUT_VARIABLE worker_packages COMMAND_ERROR_IS_FATAL ANY)
string(APPEND CPACK_DEBIAN_WORKER_PACKAGE_DEPENDS ", ${worker_packages}")
string(APPEND CPACK_DEBIAN_COORDINATOR_PACKAGE_DEPENDS ", ca-certificates, git")
set(CPACK_DEBIAN_COORDINATOR_PACKAGE_SUGGESTS slurm-client)
set(CPACK_DEBIAN_PROGRAMS_PACKAGE_NAME wheelfarm)
set(CPACK_DEBIAN_PROGRAMS_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PROGRAMS_PACKAGE_RECOMMENDS ${worker_packages})
set(CPACK_DEBIAN_PROGRAMS_DESCRIPTION "The wheelfarm command and the two daemons. It starts no service.")

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "build farm for TensorFlow wheels")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_COMPONENTS_ALL programs coordinator worker)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_MAINTAINER "Wheelfarm <root@localhost>" CACHE STRING "Who answers for the packages")
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
include(CPack)
