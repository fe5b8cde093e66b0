#!/usr/bin/env node
process.argv.splice(2, 0, 'cancel')
await import('../bin/peerbatch.js')
