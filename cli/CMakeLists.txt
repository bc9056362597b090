add_executable(wheelfarm
  farm_access.cc
  farm_client.cc
  job_commands.cc
  list_commands.cc
  log_printer.cc
  main.cc
  private_farm.cc
  progress_display.cc
  render.cc
  shared_daemon.cc
  user_settings.cc
  wheel_commands.cc)
wheelfarm_sees(wheelfarm cli)
target_link_libraries(wheelfarm PRIVATE wheelfarm_rpc CLI11::CLI11)
