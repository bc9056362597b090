# The wheelfarm command, lowest layer first. The headers of gRPC and CLI11 are slow to compile, so only cli/client
# includes gRPC and only cli/commands includes CLI11.
wheelfarm_library(cli/client USES common/rpc)
wheelfarm_library(cli/output USES common/format common/resolver)
wheelfarm_library(cli/admin USES common/net common/program common/state)
wheelfarm_library(cli/python_tools USES common/checks)
wheelfarm_library(cli/compare USES cli/python_tools common/resolver)
wheelfarm_library(cli/doctor USES cli/python_tools common/diagnosis common/machine common/resolver)
wheelfarm_library(cli/login USES cli/client)
wheelfarm_library(cli/private_farm USES cli/client common/program common/state)
wheelfarm_library(cli/request USES cli/private_farm common/machine common/matrix)
wheelfarm_library(cli/workflow USES cli/output cli/python_tools cli/request)
wheelfarm_library(cli/commands USES cli/admin cli/compare cli/doctor cli/login cli/workflow)
wheelfarm_program(wheelfarm cli USES cli/commands)
