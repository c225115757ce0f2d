# Each source in `kernels` is compiled once per CPU target, to the module
# `_<kernel>_<target>`; dispatch.py chooses among them at run time.
kernels = [
  'angles',
  'blocks',
  'cross_entropy',
  'discrete',
  'distinct',
  'finite',
  'gaps',
  'gaussian',
  'grid',
  'heavy_tails',
  'histogram',
  'kernel_sum',
  'kmeans',
  'listing',
  'masses',
  'moments',
  'neighbors',
  'panels',
  'product_sum',
  'tree',
  'votes',
  'whiten',
]

package = 'sklearn_dens._native'
install_folder = 'sklearn_dens/_native'

cc = meson.get_compiler('c')
if not cc.compiles('typedef double vec __attribute__((vector_size(16)));')
  error('The kernels need the vector types of GCC or Clang; @0@ lacks them.'.format(cc.get_id()))
endif

targets = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  # Before GCC 11 and Clang 12, a level goes by the name of its first processor.
  v3 = cc.first_supported_argument('-march=x86-64-v3', '-march=haswell')
  v4 = cc.first_supported_argument('-march=x86-64-v4', '-march=skylake-avx512')
  levels = {'avx2': v3, 'avx512': v4, 'wide': v3}
  extras = {
    'avx2': [],
    'avx512': cc.get_supported_arguments('-mprefer-vector-width=512'),
    'wide': ['-DLANES=8', '-Wno-psabi'],
  }
  foreach target : get_option('simd_targets')
    if levels[target] == []
      warning('This compiler cannot build the @0@ kernels.'.format(target))
    else
      targets += {target: levels[target] + extras[target]}
    endif
  endforeach
endif

# Never -ffast-math: it folds away the rounding trick in simd.h's exponential.
c_args = ['-fno-trapping-math', '-fno-math-errno', '-ffp-contract=fast']
# simd.h redefines CYTHON_INLINE, after which Clang lists each of Cython's spare helpers.
c_args += '-Wno-unused-function'
cython = meson.get_compiler('cython').cmd_array()
cython_args = [
  '--include-dir', meson.current_source_dir() / 'src',
  '--shared', package + '._cython_runtime',
  '-X', 'language_level=3,wraparound=False,cdivision=True,initializedcheck=False',
  '-X', 'boundscheck=' + get_option('boundscheck').to_string('True', 'False'),
]

# One copy of Cython's memoryview code, not one in every module.
runtime = custom_target(
  output: '_cython_runtime.c',
  command: [cython, '--generate-shared=@OUTPUT@'],
)
py.extension_module('_cython_runtime', runtime, install: true, subdir: install_folder)

py.extension_module(
  '_cpu',
  'src/cpu.pyx',
  c_args: '-DBUILT_TARGETS="@0@"'.format(' '.join(targets.keys())),
  cython_args: ['--module-name', package + '._cpu'],
  install: true,
  subdir: install_folder,
)

foreach kernel : kernels
  # The C is the same for every target, so it is written once.
  source = custom_target(
    input: 'src' / kernel + '.pyx',
    output: kernel + '.c',
    depfile: kernel + '.c.dep',
    command: [
      cython, cython_args, '--depfile', '--module-name', package + '._' + kernel,
      '@INPUT@', '--output-file', '@OUTPUT@',
    ],
  )
  foreach target, target_flags : targets
    module = '_@0@_@1@'.format(kernel, target)
    py.extension_module(
      module,
      source,
      c_args: c_args + target_flags + ['-DPyInit__@0@=PyInit_@1@'.format(kernel, module)],
      include_directories: 'src',
      install: true,
      subdir: install_folder,
    )
  endforeach
endforeach
