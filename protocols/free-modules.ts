/**
 * The modules that a site lends unless its owner says otherwise. Nothing in a module file tells whether its licence
 * covers guests, so these are well-known programs and libraries that anyone may run, by their names in lower case.
 */
export const FREE_MODULES: string[] = [
  // Compilers, languages and build tools
  'gcc gcccore gnu gfortran clang llvm binutils autoconf automake autotools libtool make cmake ninja meson bazel git',
  'python python3 pypy miniforge miniforge3 mambaforge micromamba uv r rlang julia perl ruby go rust lua tcl octave',
  'openjdk nodejs ghc ocaml parallel snakemake nextflow gdb valgrind',
  // Toolchains, parallel and numerical libraries
  'foss gompi gfbf openmpi mpich mvapich mvapich2 ucx libfabric hwloc pmix rocm',
  'openblas blis flexiblas lapack scalapack fftw gsl boost eigen petsc slepc trilinos hypre metis suitesparse sundials',
  'hdf5 netcdf netcdf-c netcdf-fortran pnetcdf zlib bzip2 xz zstd sqlite gmp mpfr glpk highs',
  'scipy-bundle scipy-stack numpy scipy pandas matplotlib scikit-learn mpi4py h5py pytorch tensorflow jax',
  'r-bundle-bioconductor r-bundle-cran jags',
  // Applications
  'gromacs lammps quantumespresso quantum-espresso cp2k nwchem abinit psi4 openmm plumed openbabel rdkit openfoam',
  'root geant4 gdal geos proj cdo nco wrf gnuplot graphviz ffmpeg imagemagick opencv paraview vtk texlive pandoc',
  'blast blast+ bwa bowtie bowtie2 samtools bcftools htslib bedtools vcftools minimap2 star hisat2 salmon kallisto',
  'fastqc multiqc fastp cutadapt trimmomatic picard plink hmmer diamond mafft spades raxml iq-tree kraken2 sra-toolkit',
].flatMap((line) => line.split(' '))
