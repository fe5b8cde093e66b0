import { useCluster } from './cluster.ts'
import { keepsTheBatchContract } from './contract.ts'

const cluster = useCluster('slurm')

keepsTheBatchContract(cluster)
