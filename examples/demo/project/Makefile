.PHONY: test
test:
	@set -- tests/*.sh; echo "1..$$#"; for test; do \
	if sh "$$test"; then echo "ok - $$test"; else echo "not ok - $$test"; failed=1; fi; done; exit $$failed
