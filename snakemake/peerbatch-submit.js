#!/usr/bin/env node
process.argv.splice(2, 0, 'snakemake', 'submit')
await import('../bin/peerbatch.js')
