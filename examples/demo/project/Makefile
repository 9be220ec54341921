.PHONY: test
test:
	@for test in tests/*.sh; do sh "$$test" || exit 1; echo "ok $$test"; done
