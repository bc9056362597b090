wheelfarm_program(wheelfarm cli USES common/format common/http common/machine common/resolver common/diagnosis common/program common/rpc)
