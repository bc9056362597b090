# What `cmake --install` installs. deploy/packaging makes the packages of it.
set(programs wheelfarm wheelfarm-coordinator wheelfarm-worker)
install(TARGETS ${programs} wheelfarm-step-runner DESTINATION bin COMPONENT programs)
set(completion ${PROJECT_SOURCE_DIR}/cli/completion/wheelfarm)
install(FILES ${completion}.zsh DESTINATION share/zsh/vendor-completions RENAME _wheelfarm COMPONENT programs)
foreach(program IN LISTS programs)
  install(FILES ${completion}.bash DESTINATION share/bash-completion/completions RENAME ${program} COMPONENT programs)
  install(FILES ${completion}.fish DESTINATION share/fish/vendor_completions.d RENAME ${program}.fish COMPONENT programs)
endforeach()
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
  install(FILES systemd/wheelfarm-${role}.service DESTINATION lib/systemd/system COMPONENT ${role})
  install(FILES systemd/wheelfarm-${role}.conf DESTINATION lib/sysusers.d COMPONENT ${role})
endforeach()
