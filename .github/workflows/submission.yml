# Checks a pull request that adds a folder to results/submissions. It runs a stranger's plugin, so it has no secrets,
# no token on disk and no cache. Never change its trigger to pull_request_target.
name: Submission

on:
  pull_request:
    paths: ["results/submissions/**"]

permissions:
  contents: read

jobs:
  verify:
    runs-on: ubuntu-latest
    timeout-minutes: 360
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2 # the merge commit, and the branch that it would go into
          persist-credentials: false
      - name: Refuse changes to the code that does the checking
        run: |
          git diff --name-only --no-renames --exit-code HEAD^ HEAD -- . \
            ':(exclude)results/submissions' ':(exclude)leaderboard' ':(exclude)leaderboard.md'
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install -e '.[text]' --extra-index-url https://download.pytorch.org/whl/cpu
      - name: Check that the board was regenerated
        run: python -m bench.leaderboard --check
      - name: Compute each new or changed submission again
        shell: bash
        run: |
          git diff --name-only --no-renames -z HEAD^ HEAD -- results/submissions | cut -z -d/ -f1-3 | sort -zu |
            while IFS= read -r -d '' folder; do
              if [ -d "$folder" ]; then python -m bench.verify "$folder" < /dev/null; fi
            done
