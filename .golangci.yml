version: "2"
linters:
  default: standard
  enable:
    - copyloopvar
    - errorlint
    - exhaustive
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    nolintlint:
      require-explanation: true
      require-specific: true
    staticcheck:
      # Naming an embedded field is often clearer than leaving it out.
      checks: [all, -QF1008, -ST1000, -ST1003]
    errcheck:
      exclude-functions:
        - golang.org/x/sys/unix.Close
        - syscall.Close
  exclusions:
    presets:
      - std-error-handling
formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/paddock-sandbox/paddock
