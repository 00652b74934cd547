% The Italian pack. It extends the general one, and is not legal advice.

% No official table maps OSM classes to those of the Codice della Strada. The user's `design_class` overrides this one.
default_class(C,a) :- class(C,motorway).
default_class(C,b) :- class(C,trunk).
default_class(C,d) :- class(C,primary), divided(C).
default_class(C,e) :- class(C,primary), not divided(C).
default_class(C,e) :- class(C,(secondary;tertiary)).
default_class(C,f) :- class(C,(unclassified;residential;living_street)).
italian_class(C,K) :- design_class(C,K).
italian_class(C,K) :- default_class(C,K), not design_class(C,_).

class_name(a,"A (motorway)"; b,"B (main extra-urban)"; c,"C (secondary extra-urban)").
class_name(d,"D (urban arterial)"; e,"E (urban district)"; f,"F (local)").
figure(C,italian_class,Name) :- italian_class(C,K), class_name(K,Name).

rule(it_minimum_lanes,law).
citation(it_minimum_lanes,"Codice della Strada (D.Lgs. 285/1992), art. 2",read).
message(it_minimum_lanes,"{street}, taken as class {italian_class}, needs {minimum} and would have {ahead} + {back}.").
minimum((a;b;d),"2 lanes on each carriageway"; c,"a lane each way"; e,"2 lanes in all").
figure(C,minimum,Text) :- italian_class(C,K), minimum(K,Text).
reduced_lanes(C,N) :- ahead(C,N), ahead_before(C,M), 0 < N, N < M.
reduced_lanes(C,N) :- back(C,N), back_before(C,M), 0 < N, N < M.
violation(it_minimum_lanes,C) :- italian_class(C,(a;b;d)), not link(C), reduced_lanes(C,1).
violation(it_minimum_lanes,C) :- italian_class(C,c), closes(C,_), not opens(C), not regulated(C).
violation(it_minimum_lanes,C) :- italian_class(C,e), not link(C), total_lanes(C,1), not total_lanes_before(C,1).

rule(it_separate_carriageways,law).
citation(it_separate_carriageways,"Codice della Strada (D.Lgs. 285/1992), art. 2",read).
message(it_separate_carriageways,"{street}, taken as class {italian_class}, may not carry both directions on one carriageway.").
violation(it_separate_carriageways,C) :- italian_class(C,(a;b;d)), kind(C,make_two_way).

rule(it_lane_width,law). needs(it_lane_width,widths).
citation(it_lane_width,"DPR 495/1992, art. 140",read).
message(it_lane_width,"{street} is {width_m} m wide, and {lanes} lanes of 2.75 m need {legal_m} m.").
figure(C,legal_cm,N*275) :- total_lanes(C,N).
violation(it_lane_width,C) :- added(C,_), width_cm(C,W), figure(C,legal_cm,Min), W < Min.

% DM 6792/2001 binds new roads. For existing ones it is a reference (DM 22 April 2004, art. 1).
design_lane_cm((a;b;c),375; d,325; e,300; f,275).
lane_cm(C,W) :- italian_class(C,K), design_lane_cm(K,W).

rule(it_design_width,design_reference). needs(it_design_width,widths).
citation(it_design_width,"DM 6792/2001",unchecked).
message(it_design_width,"{street} is {width_m} m wide, and {lanes} lanes of class {italian_class} need {design_m} m.").
figure(C,design_cm,N*W) :- total_lanes(C,N), lane_cm(C,W).
violation(it_design_width,C) :- added(C,_), width_cm(C,W), figure(C,design_cm,Min), W < Min.

rule(it_bus_width,design_reference). needs(it_bus_width,(widths;bus_routes)).
citation(it_bus_width,"DM 6792/2001",unchecked).
message(it_bus_width,"{street} is {width_m} m wide, and {lanes} lanes need {bus_m} m when those that buses use have 3.50 m.").
bus_directions(C,2) :- bus_ahead(C), bus_back(C).
bus_directions(C,1) :- bus_ahead(C), not bus_back(C).
bus_directions(C,1) :- bus_back(C), not bus_ahead(C).
figure(C,bus_cm,(N-B)*W + B*350) :- total_lanes(C,N), lane_cm(C,W), bus_directions(C,B).
violation(it_bus_width,C) :- added(C,_), width_cm(C,W), figure(C,bus_cm,Min), W < Min.
violation(it_bus_width,C) :- new_bus_lanes(C,N), N > 0, width_cm(C,W), figure(C,bus_cm,Min), W < Min.
