"""IBSI's digital phantom, and the reference values of its features.

Both are the work of the Image Biomarker Standardisation Initiative, under CC BY 4.0
(https://creativecommons.org/licenses/by/4.0/). The phantom was designed by Alex Zwanenburg, and is
from https://github.com/theibsi/data_sets. The values are from the reference manual at
https://github.com/theibsi/ibsi-doc. They are written here as text, and only for 3D with merged
directions.
"""

import numpy as np

# Slices, rows and columns, in voxels of 2 mm.
_LEVELS = """
14411 14611 41641 44641 14411 11611 11311 44611 14411 11111 11911 11611 14411 11111 11111 11611
"""
_INSIDE = """
11111 11111 11111 11111 11111 11111 01111 11111 11100 11111 11011 11111 11100 11111 11111 11111
"""
IMAGE, MASK = (
    np.array(list("".join(text.split())), int).reshape(4, 4, 5).T for text in (_LEVELS, _INSIDE)
)

# Where no tolerance is given, the teams agreed to three significant digits.
_VALUES = """
morph_volume=556±4 morph_vol_approx=592±4 morph_area_mesh=388±3 morph_av=0.698±0.004
morph_comp_1=0.0411±0.0003 morph_comp_2=0.599±0.004 morph_sph_dispr=1.19±0.01
morph_sphericity=0.843±0.005 morph_asphericity=0.186±0.001 morph_com=0.672±0.004
morph_integ_int=1.2e3±10 morph_diam=13.1±0.1 morph_vol_dens_conv_hull=0.961±0.006
morph_area_dens_conv_hull=1.03±0.01 morph_vol_dens_aabb=0.869±0.005
morph_area_dens_aabb=0.866±0.005 morph_pca_maj_axis=11.4±0.1 morph_pca_min_axis=9.31±0.06
morph_pca_least_axis=8.54±0.05 morph_pca_elongation=0.816±0.005 morph_pca_flatness=0.749±0.005
morph_vol_dens_aee=1.17±0.01 morph_area_dens_aee=1.36±0.01 loc_peak_loc=2.6 loc_peak_glob=3.1
ivh_v10=0.324 ivh_v90=0.0946 ivh_i10=5 ivh_i90=2 ivh_diff_v10_v90=0.23 ivh_diff_i10_i90=3
stat_mean=2.15 stat_var=3.05 stat_skew=1.08 stat_kurt=-0.355 stat_median=1 stat_min=1 stat_p10=1
stat_p90=4 stat_max=6 stat_iqr=3 stat_range=5 stat_mad=1.55 stat_rmad=1.11 stat_medad=1.15
stat_cov=0.812 stat_qcod=0.6 stat_energy=567 stat_rms=2.77 ih_mean=2.15 ih_var=3.05 ih_skew=1.08
ih_kurt=-0.355 ih_median=1 ih_min=1 ih_p10=1 ih_p90=4 ih_max=6 ih_mode=1 ih_iqr=3 ih_range=5
ih_mad=1.55 ih_rmad=1.11 ih_medad=1.15 ih_cov=0.812 ih_qcod=0.6 ih_entropy=1.27 ih_uniformity=0.512
ih_max_grad=8 ih_max_grad_g=3 ih_min_grad=-50 ih_min_grad_g=1 cm_joint_max=0.509 cm_joint_avg=2.15
cm_joint_var=3.13 cm_joint_entr=2.57 cm_diff_avg=1.38 cm_diff_var=3.21 cm_diff_entr=1.64
cm_sum_avg=4.3 cm_sum_var=7.41 cm_sum_entr=2.11 cm_energy=0.291 cm_contrast=5.12
cm_dissimilarity=1.38 cm_inv_diff=0.688 cm_inv_diff_norm=0.856 cm_inv_diff_mom=0.631
cm_inv_diff_mom_norm=0.902 cm_inv_var=0.0574 cm_corr=0.183 cm_auto_corr=5.19 cm_clust_tend=7.41
cm_clust_shade=17.4 cm_clust_prom=147 cm_info_corr1=-0.0288 cm_info_corr2=0.269 rlm_sre=0.729
rlm_lre=2.76 rlm_lgre=0.607 rlm_hgre=9.64 rlm_srlge=0.372 rlm_srhge=8.67 rlm_lrlge=2.16
rlm_lrhge=15.6 rlm_glnu=281 rlm_glnu_norm=0.43 rlm_rlnu=328 rlm_rlnu_norm=0.501 rlm_r_perc=0.68
rlm_gl_var=3.48 rlm_rl_var=0.598 rlm_rl_entr=2.62 szm_sze=0.255 szm_lze=550 szm_lgze=0.253
szm_hgze=15.6 szm_szlge=0.0256 szm_szhge=2.76 szm_lzlge=503 szm_lzhge=1.49e3 szm_glnu=1.4
szm_glnu_norm=0.28 szm_zsnu=1 szm_zsnu_norm=0.2 szm_z_perc=0.0676 szm_gl_var=2.64 szm_zs_var=331
szm_zs_entr=2.32 dzm_sde=1 dzm_lde=1 dzm_lgze=0.253 dzm_hgze=15.6 dzm_sdlge=0.253 dzm_sdhge=15.6
dzm_ldlge=0.253 dzm_ldhge=15.6 dzm_glnu=1.4 dzm_glnu_norm=0.28 dzm_zdnu=5 dzm_zdnu_norm=1
dzm_z_perc=0.0676 dzm_gl_var=2.64 dzm_zd_var=0 dzm_zd_entr=1.92 ngt_coarseness=0.0296
ngt_contrast=0.584 ngt_busyness=6.54 ngt_complexity=13.5 ngt_strength=0.763 ngl_lde=0.045
ngl_hde=109 ngl_lgce=0.693 ngl_hgce=7.66 ngl_ldlge=0.00963 ngl_ldhge=0.736 ngl_hdlge=102
ngl_hdhge=235 ngl_glnu=37.9 ngl_glnu_norm=0.512 ngl_dcnu=4.86 ngl_dcnu_norm=0.0657 ngl_dc_perc=1
ngl_gl_var=3.05 ngl_dc_var=22.1 ngl_dc_entr=4.4 ngl_dc_energy=0.0533
"""


def _with_tolerance(text):
    value, _, tolerance = text.partition("±")
    last_digit = 10 ** (np.floor(np.log10(abs(float(value)) or 1)) - 2)
    return float(value), float(tolerance or last_digit / 2)


REFERENCE = {
    name: _with_tolerance(text) for name, text in (each.split("=") for each in _VALUES.split())
}
