.PHONY: check-gpu
check-gpu: test-programs
	BUILD=$(BUILD) tests/gpu/check $(or $(DEVICE),cuda) $(BUILD)/gpu-check $(STAGES)
