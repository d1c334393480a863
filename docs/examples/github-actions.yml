# Fixes each package's tests, and keeps the result as a patch. Copy it to .github/workflows/.
name: Fix tests
on: workflow_dispatch
permissions:
  contents: read

jobs:
  fix:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        package: [api, web]
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install qi
        env:
          QI_REPOSITORY: ${{ vars.QI_REPOSITORY }}
        run: |
          rustup update stable
          cargo +stable install --locked --no-default-features --git "$QI_REPOSITORY" qi
      - name: Allow the user namespaces that the sandbox needs
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      # Install the project's dependencies here: commands in the sandbox cannot download them.
      - name: Fix the tests
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          PACKAGE: ${{ matrix.package }}
        run: |
          qi --mode json --no-stdin --verbose --sandbox workspace --max-cost 2 --max-time 20m \
            --until "./test.sh $PACKAGE" "The tests of $PACKAGE fail. Fix the code, not the tests." > ../events.jsonl
      - name: Collect the result
        if: always()
        run: |
          git add --all
          mkdir "$RUNNER_TEMP/result"
          git diff --cached --binary > "$RUNNER_TEMP/result/fix.patch"
          mv ../events.jsonl "$RUNNER_TEMP/result"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: fix-${{ matrix.package }}
          path: ${{ runner.temp }}/result
