import { keepsTheRunnerContract } from '../contract.ts'
import { startRunner } from '../test-runner.ts'

keepsTheRunnerContract(startRunner)
