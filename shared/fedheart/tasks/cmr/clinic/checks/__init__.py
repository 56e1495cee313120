"""Quality control of a cine CMR exam. docs/cmr.md lists each limit, and what it catches.

The limits were set on ACDC's training and validation patients. Every check also runs on labels
alone, and then leaves out what needs the images, the headers or the samples.
"""

from fedheart.study.quality import Check
from fedheart.tasks.cmr.clinic.checks import contours, coverage, cycle, function, geometry

CHECKS: tuple[Check, ...] = (
    cycle.is_a_cine,
    cycle.covers_the_heartbeat,
    geometry.spacing_is_not_lost,
    geometry.spacing_is_true,
    geometry.slices_are_distinct,
    geometry.phases_share_a_stack,
    coverage.has_enough_slices,
    coverage.reaches_base_and_apex,
    coverage.lies_within_the_image,
    contours.ventricles_are_found,
    contours.samples_agree,
    contours.ventricles_are_not_swapped,
    contours.lv_is_a_walled_circle,
    contours.slices_follow_on,
    function.ventricles_eject,
    function.sizes_are_human,
    function.weight_is_in_kilograms,
)

OF_CONTOURS: tuple[Check, ...] = (
    coverage.has_enough_slices,
    contours.ventricles_are_found,
    contours.lv_is_a_walled_circle,
    contours.slices_follow_on,
    function.ventricles_eject,
    function.sizes_are_human,
)
"""What a reader's edits can break or mend."""

UNSEEN_BY_A_READER: tuple[Check, ...] = (
    geometry.spacing_is_not_lost,
    geometry.slices_are_distinct,
    geometry.phases_share_a_stack,
    contours.ventricles_are_not_swapped,
    function.weight_is_in_kilograms,
)
"""What can go wrong with a person's own contours after they were drawn."""
