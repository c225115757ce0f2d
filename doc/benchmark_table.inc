AMD EPYC, 2 threads, avx2 kernels, Linux. Python 3.11.7, faiss-cpu 1.16.1, KDEpy 1.1.12, mlpack 4.8.0, numpy 2.4.6, pykdtree 1.4.3, pynanoflann 0.10.0, scikit-learn 1.9.1, scikit-learn-intelex 2026.2.0, scipy 1.17.1, sklearn-dens 0.1.0.

.. list-table::
   :header-rows: 1

   * - Row
     - Work
     - Ours
     - Peer
     - Its time
     - Ratio
     - Target
     -
     - Error
     - Its error
     - Peak MB
   * - S1/d1
     - KDE, gaussian kernel, fit and score; 20,000 x 1, 5,000 queries
     - 1.31 ms
     - blocked NumPy
     - 399 ms
     - 305x
     - 10x
     - met
     - 1.9e-12
     - 1.0e-13
     - 0 of 151
   * -
     -
     -
     - KernelDensity
     - 2.47 s
     - 1,883x
     - 40x
     - met
     -
     - 4.1e-13
     -
   * - S1/d2
     - KDE, gaussian kernel, fit and score; 20,000 x 2, 5,000 queries
     - 4.97 ms
     - mlpack
     - 186 ms
     - 37.4x
     - 10x
     - met
     - 3.3e-12
     - 1.0e-06
     - 3 of 152
   * -
     -
     -
     - KernelDensity
     - 2.43 s
     - 488x
     - 40x
     - met
     -
     - 9.2e-13
     -
   * - S1/d3
     - KDE, gaussian kernel, fit and score; 20,000 x 3, 5,000 queries
     - 10.5 ms
     - mlpack
     - 206 ms
     - 19.6x
     - 10x
     - met
     - 8.2e-13
     - 9.9e-07
     - 2 of 152
   * -
     -
     -
     - KernelDensity
     - 2.68 s
     - 256x
     - 40x
     - met
     -
     - 8.7e-11
     -
   * - S1/d8
     - KDE, gaussian kernel, fit and score; 20,000 x 8, 5,000 queries
     - 17.6 ms
     - blocked NumPy
     - 461 ms
     - 26.2x
     - 10x
     - met
     - 1.6e-12
     - 1.6e-13
     - 3 of 156
   * -
     -
     -
     - KernelDensity
     - 3.08 s
     - 175x
     - 40x
     - met
     -
     - 2.8e-02
     -
   * - S1/d32
     - KDE, gaussian kernel, fit and score; 20,000 x 32, 5,000 queries
     - 27.9 ms
     - blocked NumPy
     - 701 ms
     - 25.1x
     - 10x
     - met
     - 1.7e-12
     - 2.5e-13
     - 11 of 176
   * -
     -
     -
     - KernelDensity
     - 5.8 s
     - 208x
     - 40x
     - met
     -
     - 2.9e+01
     -
   * - S2/d1
     - KDE, gaussian kernel, fit and score; 1,000,000 x 1, 1,000,000 queries
     - 38.4 ms
     - mlpack, 2,000 queries
     - 7.76 s
     - 202x
     - 2x
     - met
     - 4.7e-12
     - 9.2e-07
     - 33 of 214
   * - S2/d2
     - KDE, gaussian kernel, fit and score; 1,000,000 x 2, 1,000,000 queries
     - 153 ms
     - mlpack, 2,000 queries
     - 3.49 s
     - 22.8x
     - 2x
     - met
     - 1.3e-12
     - 5.2e-07
     - 57 of 278
   * - S3/d1
     - KDE, gaussian kernel, fit and score; 1,000,000 x 1, 4,096 queries on a grid, rtol=1e-06
     - 9.87 ms
     - KDEpy FFT
     - 6.69 ms
     - 0.677x
     - 0.5x
     - met
     - 1.0e-07
     - 1.6e-03
     - 9 of 182
   * - S3/d2
     - KDE, gaussian kernel, fit and score; 1,000,000 x 2, 65,536 queries on a grid
     - 90.4 ms
     - KDEpy FFT
     - 109 ms
     - 1.2x
     - 1x
     - met
     - 2.0e-12
     - 1.0e+03
     - 50 of 218
   * - S4/grid
     - GridSearchCV, 20 bandwidths, 5 folds; 4,000 x 2
     - 212 ms
     - KernelDensity search
     - 4.57 s
     - 21.5x
     - 10x
     - met
     - 3.6e-15
     - 2.9e-02
     - 1 of 150
   * - S4/default
     - KDE, default fit with its bandwidth search; 4,000 x 2
     - 14.3 ms
     - KernelDensity search
     - 4.57 s
     - 319x
     - 100x
     - met
     - 3.5e-13
     - 2.9e-02
     - 1 of 150
   * - S5/d2
     - KDE, default fit with its bandwidth search; 1,000,000 x 2
     - 578 ms
     - 5 x scoring those rows
     - 683 ms
     - 1.18x
     - 1x
     - met
     - 4.4e-14
     -
     - 83 of 214
   * - S5/d8
     - KDE, default fit with its bandwidth search; 100,000 x 8
     - 1.03 s
     - 5 x scoring those rows
     - 7.29 s
     - 7.04x
     - 1x
     - met
     - 6.6e-13
     -
     - 18 of 176
   * - S6/d1
     - 10 nearest neighbours, build and query; 1,000,000 x 1, 200,000 queries
     - 80.1 ms
     - pykdtree
     - 283 ms
     - 3.53x
     - 2x
     - met
     - 0.0e+00
     - 0.0e+00
     - 34 of 188
   * - S6/d2
     - 10 nearest neighbours, build and query; 1,000,000 x 2, 200,000 queries
     - 107 ms
     - pykdtree
     - 466 ms
     - 4.36x
     - 2x
     - met
     - 0.0e+00
     - 0.0e+00
     - 52 of 227
   * - S6/d3
     - 10 nearest neighbours, build and query; 1,000,000 x 3, 200,000 queries
     - 170 ms
     - sklearnex
     - 738 ms
     - 4.35x
     - 2x
     - met
     - 0.0e+00
     - 5.6e-17
     - 70 of 265
   * - S6/d8
     - 10 nearest neighbours, build and query; 100,000 x 8, 10,000 queries
     - 48.2 ms
     - sklearnex
     - 147 ms
     - 3.05x
     - 2x
     - met
     - 4.4e-16
     - 4.4e-16
     - 16 of 178
   * - S6/d32
     - 10 nearest neighbours, build and query; 100,000 x 32, 5,000 queries
     - 81.6 ms
     - faiss
     - 554 ms
     - 6.79x
     - 2x
     - met
     - 1.8e-15
     - 2.2e-05
     - 65 of 258
   * - S6/d128
     - 10 nearest neighbours, build and query; 100,000 x 128, 5,000 queries
     - 296 ms
     - faiss
     - 1.24 s
     - 4.18x
     - 2x
     - met
     - 7.1e-15
     - 7.2e-05
     - 259 of 580
   * - S7/fit/d2
     - Mixture of 8 Gaussians, 5 default fits; 100,000 x 2
     - 540 ms
     - GaussianMixture
     - 3.83 s
     - 7.1x
     - 3x
     - met
     - -2.9e-05
     - 2.9e-03
     - 5 of 156
   * -
     -
     -
     - GaussianMixture, tol=1e-6
     - 34.9 s
     - 64.7x
     - 10x
     - met
     -
     - 0.0e+00
     -
   * - S7/fit/d10
     - Mixture of 8 Gaussians, 5 default fits; 100,000 x 10
     - 943 ms
     - GaussianMixture
     - 7.42 s
     - 7.87x
     - 3x
     - met
     - -6.8e-06
     - 1.5e-03
     - 15 of 182
   * -
     -
     -
     - GaussianMixture, tol=1e-6
     - 68.1 s
     - 72.2x
     - 10x
     - met
     -
     - 0.0e+00
     -
   * - S7/fit/d32
     - Mixture of 8 Gaussians, 5 default fits; 50,000 x 32
     - 1.39 s
     - GaussianMixture
     - 5.25 s
     - 3.77x
     - 3x
     - met
     - -1.1e-06
     - 1.4e-04
     - 41 of 201
   * -
     -
     -
     - GaussianMixture, tol=1e-6
     - 15.1 s
     - 10.8x
     - 10x
     - met
     -
     - 0.0e+00
     -
   * - S7/score_samples/d2
     - Mixture of 8 Gaussians, log densities; 100,000 x 2
     - 1.02 ms
     - GaussianMixture
     - 49.6 ms
     - 48.8x
     - 8x
     - met
     - 3.6e-15
     - 3.6e-15
     - 0 of 156
   * - S7/score_samples/d10
     - Mixture of 8 Gaussians, log densities; 100,000 x 10
     - 2.84 ms
     - GaussianMixture
     - 69.6 ms
     - 24.5x
     - 8x
     - met
     - 4.3e-14
     - 4.6e-14
     - 0 of 182
   * - S7/score_samples/d32
     - Mixture of 8 Gaussians, log densities; 50,000 x 32
     - 7.63 ms
     - GaussianMixture
     - 66.8 ms
     - 8.75x
     - 8x
     - met
     - 2.8e-13
     - 2.8e-13
     - 0 of 201
   * - S8/gaussian/fit
     - One Gaussian, fit; 1,000,000 x 10
     - 7.12 ms
     - np.cov
     - 57 ms
     - 8x
     - 2x
     - met
     - 2.4e-15
     - 2.2e-16
     - 0 of 470
   * - S8/gaussian/logpdf
     - One Gaussian, log densities; 1,000,000 x 10
     - 7.47 ms
     - SciPy
     - 71.5 ms
     - 9.56x
     - 4x
     - met
     - 1.7e-12
     - 0.0e+00
     - 0 of 470
   * - S8/von_mises/fit
     - One von Mises, fit; 1,000,000 x 1
     - 1.78 ms
     - SciPy
     - 54.1 ms
     - 30.5x
     - 2x
     - met
     - 3.4e-16
     - 5.7e-16
     - 0 of 182
   * - S8/von_mises/logpdf
     - One von Mises, log densities; 1,000,000 x 1
     - 1.67 ms
     - SciPy
     - 73.3 ms
     - 44x
     - 4x
     - met
     - 1.8e-15
     - 0.0e+00
     - 0 of 182
   * - S9/kde
     - KDE, score_samples of one row; fitted to 4,000 x 2
     - 78.6 µs
     - KernelDensity
     - 319 µs
     - 4.05x
     - 1.5x
     - met
     - 1.2e-13
     - 6.5e-14
     - 0 of 150
   * - S9/classifier
     - 5-neighbour classifier, predict of one row; fitted to 4,000 x 2
     - 26.8 µs
     - KNeighborsClassifier
     - 1.12 ms
     - 41.7x
     - 1.5x
     - met
     - 0.0e+00
     - 0.0e+00
     - 0 of 150
   * - S9/mixture
     - Mixture of 8 Gaussians, log densities; 1 x 2
     - 14.2 µs
     - GaussianMixture
     - 306 µs
     - 21.5x
     - 1.5x
     - met
     - 0.0e+00
     - 0.0e+00
     - 0 of 150
   * - limit/d2
     - Direct sum, n_threads=1; 20,000 x 2, 10,000 queries
     - 173 ms
     - 1.5 billion pairs/s
     - 133 ms
     - 0.77x
     - 0.7x
     - met
     - 1.8e-15
     -
     - 1 of 152
   * - limit/d8
     - Direct sum, n_threads=1; 20,000 x 8, 10,000 queries
     - 240 ms
     - 1.1 billion pairs/s
     - 182 ms
     - 0.757x
     - 0.7x
     - met
     - 7.1e-15
     -
     - 3 of 158
   * - limit/d32
     - Direct sum, n_threads=1; 20,000 x 32, 10,000 queries
     - 464 ms
     - 0.6 billion pairs/s
     - 333 ms
     - 0.718x
     - 0.7x
     - met
     - 2.8e-14
     -
     - 11 of 181
   * - limit/threads
     - Direct sum, n_threads=2; 20,000 x 8, 10,000 queries
     - 122 ms
     - ours, one thread
     - 239 ms
     - 1.96x
     - 1.8x
     - met
     - 7.1e-15
     - 7.1e-15
     - 3 of 158
