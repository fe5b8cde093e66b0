#!/usr/bin/env node
process.argv.splice(2, 0, 'snakemake', 'status')
await import('../bin/peerbatch.js')
